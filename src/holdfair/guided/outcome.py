"""What training hands back, and the record that is written of it."""

import platform
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core import process_group
from holdfair.core.files import write_json
from holdfair.core.fingerprint import file_digest
from holdfair.core.verdict import Verdict
from holdfair.guided.job import Job
from holdfair.io.tables import write_table
from holdfair.runs.deciding import write_decided
from holdfair.runs.reference import Reference
from holdfair.runs.run import HISTORY, METRICS, PICKS, REFERENCE, SPLIT, RunRecord


@dataclass(frozen=True)
class Outcome:
    """A generator has been `measured` already. A classifier has only its concerns about labels."""

    measured: dict[str, Any] | list[Verdict]
    history: dict[str, pd.DataFrame]
    picks: NDArray[np.float64]
    reference: Reference | None
    seconds: dict[str, float]
    device: str

    def save(self, job: Job, folder: Path) -> None:
        """Beside the model and its predictions, which are there already."""
        if isinstance(self.measured, dict):
            write_json(folder / METRICS, self.measured)
        write_json(folder / HISTORY, {k: v.to_dict("list") for k, v in self.history.items()})
        job.train.names.assign(picks=self.picks).to_parquet(folder / PICKS, index=False)
        if job.split_table is not None:
            write_table(job.split_table, folder / SPLIT)
        if self.reference:
            self.reference.save(folder / REFERENCE)
        processes, files = process_group.size(), filter(Path.is_file, folder.glob("[!.]*"))
        packages = "holdfair", job.settings.declared.library, "numpy"
        record = RunRecord(
            **vars(job.identity),
            encoding=job.encoding,
            encoder_recipe=job.encoder_recipe,
            sources=job.sources,
            evaluated_on="test" if job.test else "holdout",
            counts=job.counts,
            reference=self.reference.details if self.reference else {},
            seconds=self.seconds,
            device=self.device + (f", {processes} processes" if processes > 1 else ""),
            versions={"python": platform.python_version()}
            | {package: version(package) for package in packages},
            checksums={path.name: file_digest(path) for path in sorted(files)},
        )
        if isinstance(self.measured, list):
            record = replace(record, concerns=[each.to_dict() for each in self.measured] or None)
            record = write_decided(
                record, job.deciding, folder.joinpath, folder, minds_rare_class=job.minds_rare_class
            )
        record.save(folder)
