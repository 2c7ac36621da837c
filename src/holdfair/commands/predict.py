"""Using a finished run: loading its model, predicting with it, and changing its threshold."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError
from holdfair.core.options import DecisionOptions, Location
from holdfair.core.progress import log
from holdfair.core.settings import BLEND, ESTIMATOR
from holdfair.io.layout import Layout
from holdfair.model.blend import Blend, members_for
from holdfair.model.linear import Linear
from holdfair.model.model import Model
from holdfair.model.trees import Trees
from holdfair.runs.deciding import decide_again
from holdfair.runs.run import Run


def load(run: Run | Location) -> Model:
    """Load the model of a finished classifier run.

    Args:
        run: A finished run, or its folder.

    Returns:
        The model, with its encoding and its thresholds.

    Examples:
        >>> run = hf.fit_model(people, checks, model="linear", out="run", **columns)
        >>> hf.load("run").classes_
        array([0, 1])
    """
    run = run if isinstance(run, Run) else Run.open(run)
    record, settings = run.record, run.record.settings
    if settings.generates:
        raise HoldfairError(f"{run.folder} holds a generator. Use `holdfair sample` with it.")
    if settings.model == ESTIMATOR:
        raise HoldfairError(
            f"{run.folder} was fitted with your own estimator, which only a pickle could store. "
            "Keep the `estimator` of the run that `fit_model` returns."
        )
    encoder = None if settings.model == BLEND else settings.encoder  # members do their own encoding
    inputs = settings.input_form, encoder, record.encoder_recipe
    deciding = record.decision, record.flagged_class
    return Model(record.encoding, _stored_classifier(run), *inputs, *deciding)


def predict(
    run: Run | Location,
    rows: Any,
    *,
    aligned: bool = True,
    explain: int | None = None,
    images: Location | None = None,
    columns: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    missing: Any = None,
) -> pd.DataFrame:
    """Predict with a run, as `holdfair predict` does.

    Labels are not needed, and nor are groups, unless the run has a threshold for each. A file is
    read as the run's were, unless you say otherwise.

    Args:
        run: A finished run, or its folder.
        rows: A path, a data frame or a data set.
        aligned: Keep your frame's index and your classes' type, so that the result can be assigned
            to the frame. If false, rows are numbered from 0 and classes are text.
        explain: Add this many of the columns or words that moved each score, as `Model.explain`
            finds them.
        images: The folder or archive of a table's images.
        columns: The columns of a file without a header.
        sheet: The sheet to read, in a workbook of several.
        encoding: That of a file that is not UTF-8.
        missing: A value that means none, or several.

    Returns:
        Each row's `prediction`, its `confidence` and each class's probability, in order.

    Examples:
        >>> run = hf.fit_model(people, checks, model="linear", out="run", **columns)
        >>> people["predicted"] = hf.predict(run, people)["prediction"]
    """
    run = run if isinstance(run, Run) else Run.open(run)
    model = load(run)
    trained_on = run.record.sources.get("train")
    if isinstance(rows, str | Path) and trained_on and Path(rows) == Path(trained_on):
        log.info("The model learned from these rows, so do not measure it on their predictions.")
    stated = {"columns": columns, "sheet": sheet, "encoding": encoding, "missing": missing}
    table = model._table(rows, images, Layout.of(stated), explain)
    if not aligned:
        return table
    table = table.assign(prediction=model.classes_[table["prediction"].cat.codes])
    return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table


def decide(
    run: Run | Location, *, out: Location | None = None, **options: Unpack[DecisionOptions]
) -> Run:
    """Change a run's threshold, or its report's terms, without training, as `holdfair decide` does.

    Args:
        run: A finished run, or its folder.
        out: A new folder for a changed copy, so that the run stays as it is.
        **options: A `threshold`, or a `flag_rate`, `recall` or `cost_ratio` to choose one for.
            `equalise` or `min_recall` gives each group its own. The rest are `group_metrics`'s
            `framing`.

    Returns:
        The changed run.

    Examples:
        >>> run = hf.fit_model(people, checks, model="linear", out="run", **columns)
        >>> cautious = hf.decide(run, threshold=0.9, out="cautious")
    """
    run = run if isinstance(run, Run) else Run.open(run)
    return decide_again(run, options, None if out is None else Path(out))


def _stored_classifier(run: Run) -> Any:
    if run.record.settings.declared.in_steps:
        from holdfair.guided.trainer import StoredNetwork

        return StoredNetwork(run)
    if (settings := run.record.settings).model == BLEND:
        learners = members_for(settings.seed, settings.encoder, run.record.encoder_recipe)
        blend = Blend.load(run.file, learners)
        return blend.predictor or (lambda rows: np.exp(blend.log_probabilities(rows)))
    return (Trees if settings.model == "trees" else Linear).load(run.file)
