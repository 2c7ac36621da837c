"""What training hands back, and the run folder that is written from it."""

import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core import process_group
from holdfair.core.draws import implied_shares
from holdfair.core.files import write_json
from holdfair.core.fingerprint import file_digest, fingerprint
from holdfair.core.progress import log
from holdfair.core.settings import OF_INPUTS
from holdfair.io.tables import write_table
from holdfair.metrics.estimates import Floats
from holdfair.model.explanations import reliance
from holdfair.model.learner import Fitted
from holdfair.runs.deciding import decide_again, write_decided
from holdfair.runs.folder import own_files, require_same, staged
from holdfair.runs.inputs import RunInputs
from holdfair.runs.predictions import Predicted
from holdfair.runs.reference import Reference
from holdfair.runs.run import HISTORY, METRICS, PICKS, RECORD, REFERENCE, SPLIT, Run, RunRecord

Write = Callable[[int, Mapping[str, float]], object]  # a step, and its figures for a log


@dataclass(frozen=True)
class Outcome:
    """What training returns. `measured` is a generator's metrics, or a classifier's `Predicted`."""

    measured: dict[str, Any] | Predicted
    history: dict[str, pd.DataFrame]
    picks: NDArray[np.float64]
    reference: Reference | None
    seconds: dict[str, float]
    device: str
    minds_rare_class: bool = False  # whether to move a threshold that would hardly find a class

    @classmethod
    def of_one_fit(
        cls,
        run: RunInputs,
        model: Fitted,
        weights: Floats | None,
        predicted: Predicted,
        reference: Reference | None,
        seconds: dict[str, float],
    ) -> Self:
        """The outcome of a model that is fitted in one call. Its history has a single step."""
        count = len(run.train)
        picks = np.ones(count) if weights is None else weights[:count]
        shares = [
            (1, attribute, group, round(share, 5))
            for attribute, column in run.train.groups.items()
            for group, share in implied_shares(picks, column.array).items()
        ]
        predictor = getattr(model, "predictor", None)
        history = {
            "curve": pd.DataFrame(),
            "picks": pd.DataFrame(shares, columns=["step", "attribute", "group", "pick_share"]),
            "fit": pd.DataFrame([model.details]),
            "inputs": reliance(predictor, run.train, run.deciding_attributes),
        }
        return cls(predicted, history, picks, reference, seconds, "CPU")

    def save(self, run: RunInputs, folder: Path) -> None:
        """Write the run's remaining files. The model and its predictions must be in `folder`."""
        if isinstance(self.measured, dict):
            write_json(folder / METRICS, self.measured)
        write_json(folder / HISTORY, {k: v.to_dict("list") for k, v in self.history.items()})
        run.train.names.assign(picks=self.picks).to_parquet(folder / PICKS, index=False)
        if run.split_table is not None:
            write_table(run.split_table, folder / SPLIT)
        if self.reference:
            self.reference.save(folder / REFERENCE)
        processes, files = process_group.size(), own_files(folder)
        packages = "holdfair", run.settings.declared.library, "numpy"
        record = RunRecord(
            **vars(run.identity),
            encoding=run.encoding,
            encoder_recipe=run.encoder_recipe,
            sources=run.sources,
            evaluated_on="test" if run.test else "holdout",
            counts=run.counts,
            reference=self.reference.details if self.reference else {},
            seconds=self.seconds,
            device=self.device + (f", {processes} processes" if processes > 1 else ""),
            versions={"python": platform.python_version()}
            | {package: version(package) for package in packages},
            checksums={path.relative_to(folder).as_posix(): file_digest(path) for path in files},
        )
        if isinstance(found := self.measured, Predicted):
            concerns = [each.to_dict() for each in found.concerns] or None
            record = replace(record, evaluated_on=found.evaluated_on, obstacle=found.obstacle)
            record = replace(record, concerns=concerns)
            file = folder.joinpath
            record = write_decided(record, run.deciding, file, folder, self.minds_rare_class)
        record.save(folder)


def trained_once(
    run: RunInputs, folder: Path, train: Callable[[Path], None], reference: Path | None = None
) -> Run:
    """`train` fills a staging folder, unless `folder` already holds this very run."""
    identity = run.identity.stored()
    if process_group.from_first(lambda: _holds(folder, run, reference)):
        log.info("%s already holds this run.", folder)
        if run.deciding:
            process_group.from_first(lambda: decide_again(Run.open(folder), run.deciding))
    else:
        with process_group.folder_of_first(staged(folder, RECORD, identity)) as stage:
            train(stage)
    return process_group.from_first(lambda: Run.open(folder))


def _holds(folder: Path, inputs: RunInputs, reference: Path | None) -> bool:
    """Whether the folder holds this run, finished. Any other finished run is refused."""
    if not (folder / RECORD).exists():
        return False
    run, wanted = Run.open(folder), inputs.identity.stored()
    stored = replace(run.record, reads=(*inputs.reads, *OF_INPUTS)).stored()
    require_same(folder, "run", {key: stored[key] for key in wanted}, wanted)
    entities = ({"entity": each.encoding.layout.entity} for each in (run.record, inputs))
    require_same(folder, "run", *entities)
    for name in run.record.checksums:
        run.file(name)
    if reference and reference.exists() and (folder / REFERENCE).exists():
        was, now = (fingerprint(Reference.load(each).values) for each in (folder, reference))
        require_same(folder, "run", {"reference": was}, {"reference": now})
    return True
