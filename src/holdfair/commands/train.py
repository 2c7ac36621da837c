"""The commands `fit`, `train`, `score`, `repair`, `decide` and `predict`, for Python."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from holdfair.commands.inputs import fitting_job, job_of
from holdfair.commands.runner import bench_type, run_job, score_job
from holdfair.core import process_group
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.files import write_json
from holdfair.core.launch import typed_command
from holdfair.core.options import (
    DecisionOptions,
    FitOptions,
    Location,
    Names,
    ReferenceOptions,
    TrainOptions,
)
from holdfair.core.progress import log
from holdfair.core.structure import plain
from holdfair.guided.job import as_encoded
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.io.sets import Sets
from holdfair.io.tables import write_table
from holdfair.model.predictions import as_callers, prediction_columns
from holdfair.report.html import write_page
from holdfair.runs.deciding import decide_again
from holdfair.runs.folder import WORK, require_unused, staged
from holdfair.runs.pages import run_page
from holdfair.runs.pages.reference import repair_page
from holdfair.runs.reference import Reference
from holdfair.runs.run import REFERENCE, REPORT, SPLIT, Run


def train_model(
    train: Any,
    holdout: Any = None,
    test: Any = None,
    *,
    out: Location,
    label: str | None = None,
    group: Names = (),
    reference: Location | None = None,
    tensorboard: Location | None = None,
    **options: Unpack[TrainOptions],
) -> Run:
    """Train under a holdout's guidance, into the folder `out`, as `holdfair train` does.

    Each set is a path, a data frame or a Hugging Face data set. `options` are named as the flags
    are: `split=(0.1, 0.2)`, `positive="yes"`, `ignore=["notes"]`, `guide="uniform"` and so on.
    Under `torchrun`, every process must make this call, and they train one model together.
    """
    sets, given = Sets.of(train, holdout, test=test, label=label, group=group, **options)
    saved, events = (Path(each) if each else None for each in (reference, tensorboard))
    with process_group.joined():
        implied = {"repair": process_group.from_first(lambda: _repair_of(saved))}
        job = job_of(sets, given, implied, trains=True)
        if saved:
            job = replace(job, sources=job.sources | {"reference": str(saved)})
        return _reported(run_job(job, Path(out), saved, events))


def fit_model(
    train: Any,
    holdout: Any = None,
    test: Any = None,
    *,
    out: Location,
    label: str | None = None,
    group: Names = (),
    **options: Unpack[FitOptions],
) -> Run:
    """Train the best model that these labels allow into the folder `out`, as `holdfair fit` does.

    The learner is `trees` for a table, and `linear` for text and images, unless `model` names one.
    It trains on labels that the holdout corrected if those do better on the holdout, and plainly
    otherwise. If a threshold of 0.5 would hardly find a rare class, it chooses a better one.
    The arguments are those of `train_model`.
    """
    sets, given = Sets.of(train, holdout, test=test, label=label, group=group, **options)
    if not (has_holdout := "holdout" in sets.rows):
        log.warning("Without a --holdout of trusted rows, no label can be corrected.")
    job = fitting_job(sets, given, "best" if has_holdout else "uniform")
    return _reported(run_job(replace(job, minds_rare_class=True), Path(out)))


def score_rows(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: Names = (),
    repair: str | None = "none",
    **options: Unpack[ReferenceOptions],
) -> Reference:
    """What the holdout says about each training row, as `holdfair score` gives it.

    That is its irreducible loss, with `guide="fairgen"` its weight, and with `guide="relabel"` its
    soft label.
    """
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    return score_job(job_of(sets, given, {"repair": repair or "none"}))


def repair_reference(
    train: Any,
    holdout: Any = None,
    *,
    out: Location,
    label: str | None = None,
    group: Names = (),
    repair: str | None = "auto",
    **options: Unpack[ReferenceOptions],
) -> Reference:
    """Fit a repaired reference into the new folder `out`, with a report, as `holdfair repair`."""
    folder = Path(out)
    process_group.from_first(lambda: require_unused(folder))
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    job = job_of(sets, given, {"repair": repair})
    with process_group.folder_of_first(staged(folder, REFERENCE, plain(job.identity))) as stage:
        reference = score_job(job, stage / WORK)
        reference.save(stage / REFERENCE)
        write_json(stage / "repair.json", reference.to_dict())
        write_page(repair_page(reference.details, typed_command.get()), stage / REPORT)
        if sets.split:
            write_table(sets.split_table, stage / SPLIT)
    return reference


def decide(
    run: Run | Location, *, out: Location | None = None, **options: Unpack[DecisionOptions]
) -> Run:
    """Change a run's threshold, or its report's terms, without training, as `holdfair decide` does.

    Give a `threshold`, or a `flag_rate`, `recall` or `cost_ratio` to choose one for.
    `equalise="tpr"`, `equalise="fpr"` or `min_recall` gives each group its own. The other options
    are the `framing` of `group_metrics`. With `out`, the run stays as it is, and a copy changes.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    return _reported(decide_again(run, options, None if out is None else Path(out)))


def predict(
    run: Run | Location,
    rows: Any,
    *,
    aligned: bool = False,
    images: Location | None = None,
    columns: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    missing: Any = None,
) -> pd.DataFrame:
    """A run's `prediction`, its `confidence` and each class's probability for each row, in order.

    `rows` is a path, a data frame or a data set. Labels are not needed, and nor are groups, unless
    the run has a threshold for each. The file is read as the run's were, unless you say otherwise.

    With `aligned`, the result can be assigned to your frame. It has that frame's index, and
    classes that are numbers or booleans come as such. Otherwise classes are names, as text.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    settings, encoded = run.record.settings, run.record.encoding
    if settings.generates:
        raise HoldfairError(f"{run.folder} holds a generator. Use `holdfair sample` with it.")
    stated = Layout.of(
        {"columns": columns, "sheet": sheet, "encoding": encoding, "missing": missing}
    )
    layout = replace(encoded.layout, **{name: each for name, each in vars(stated).items() if each})
    read = as_rows(
        rows, "test", images, replace(layout, types=None)
    )  # the run has its columns' types
    if layout.id and layout.id.casefold() not in read.columns.str.casefold():
        log.info("%s has no %r, so its rows go by their position alone.", read.origin, layout.id)
        read = replace(read, layout=replace(read.layout, id=None))
    by = decision.attributes if (decision := run.record.decision) else ()
    if lacking := [name for name in by if name.casefold() not in read.columns.str.casefold()]:
        raise HoldfairError(
            f"This run has a threshold for each group, and {read.origin} has no column "
            f"{listing(lacking)}. Add it, or set one threshold with `holdfair decide`."
        )
    split = encoded.apply(read, by, labelled=False, settings=settings)
    split = as_encoded(split, settings.encoder, run.record.features)
    probabilities = bench_type(settings).stored_probabilities(run, split)
    chosen = decision.classes_of(probabilities, split.classes, split.groups) if decision else None
    table = split.names.join(prediction_columns(probabilities, split.classes, chosen))
    return as_callers(table, rows, encoded.text_classes) if aligned else table


def _reported(run: Run) -> Run:
    if process_group.rank() == 0 and not (run.folder / REPORT).exists():
        write_page(run_page(run), run.folder / REPORT)
    return run


def _repair_of(saved: Path | None) -> str | None:
    return Reference.load(saved).repair.get("asked", "none") if saved and saved.exists() else None
