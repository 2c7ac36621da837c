"""Setting a classifier run's threshold and the terms of its report, which needs no model."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError, refuse_unknown_options
from holdfair.core.files import write_json, write_receipt, write_text
from holdfair.core.fingerprint import file_digest
from holdfair.core.options import DecisionOptions
from holdfair.core.progress import silenced
from holdfair.metrics.framing import Framing
from holdfair.model.thresholds import Decision, Rule, prediction_columns, probabilities_in
from holdfair.report.html import write_page
from holdfair.runs.folder import revised, staged
from holdfair.runs.measuring import run_metrics, stored_table
from holdfair.runs.pages import run_page
from holdfair.runs.pages.card import model_card
from holdfair.runs.run import (
    CARD,
    METRICS,
    PREDICTIONS,
    RECORD,
    REPORT,
    STUDY_RECORD,
    TUNING,
    WHOLE,
    Run,
    RunRecord,
    group_column,
)

OPTIONS = tuple(DecisionOptions.__annotations__)


def require_decidable(rule: Rule, flagged_class: str | None, attributes: tuple[str, ...]) -> None:
    if rule != Rule() and flagged_class is None:
        raise HoldfairError("A threshold flags one class. Train with --positive, to name it.")
    if rule.reads_group and not attributes:
        raise HoldfairError("A threshold for each group needs a --group other than the label.")


def write_decided(
    record: RunRecord,
    options: Mapping[str, Any],
    file: Callable[[str], Path],
    folder: Path,
    minds_rare_class: bool = False,
) -> RunRecord:
    """Write the predictions and metrics that the `options` give. `file` finds the stored ones."""
    framing = (record.framing or Framing()).updated(options)
    record = replace(record, framing=None if framing == Framing() else framing)
    table, classes = stored_table(record, file), record.encoding.classes
    is_asked = Rule().updated(options) != Rule() or record.decision
    if is_asked or (minds_rare_class and TUNING in record.checksums):
        decisions = _decisions(record, options, file)
        record = replace(record, decision=decisions[WHOLE])
        if (probabilities := probabilities_in(table, classes)) is None:
            raise HoldfairError("This run kept no class's probability. Train it again.")
        # Under cross-fitting, each row gets the threshold of the fold model that did not see it.
        chosen, shared = probabilities.argmax(axis=1), probabilities.argmax(axis=1)
        folds = np.asarray(table.get("_fold", np.full(len(table), WHOLE)))
        names = record.deciding_attributes
        groups = table[[*map(group_column, names)]].set_axis(names, axis=1)
        for fold in np.unique(folds).tolist():
            if decision := decisions.get(fold, record.decision):
                ours = folds == fold
                chosen[ours] = decision.classes_of(probabilities[ours], classes, groups[ours])
                for_all = replace(decision, by_group={})
                shared[ours] = for_all.classes_of(probabilities[ours], classes, groups[ours])
        decided = prediction_columns(probabilities, classes, chosen, every_class=False)
        table = table.assign(prediction=decided["prediction"], confidence=decided["confidence"])
        table["_shared"] = shared
    write_json(folder / METRICS, run_metrics(record, table))
    own = table.drop(
        columns=table.filter(regex=r"^_(given|weight|fold|shared|expected_\d+)$").columns
    )
    own.to_parquet(folder / PREDICTIONS, index=False)
    written = {name: file_digest(folder / name) for name in (METRICS, PREDICTIONS)}
    return replace(record, checksums=record.checksums | written)


@dataclass(frozen=True)
class _Revised(Run):
    """A run as it will be, once the files in `stage` have moved into its folder."""

    stage: Path = field(kw_only=True)

    def file(self, name: str) -> Path:
        return self.stage / name if (self.stage / name).exists() else super().file(name)


def decide_again(run: Run, options: Mapping[str, Any], out: Path | None = None) -> Run:
    """Apply new options in place, or in a copy at `out`. Either all files change or none does."""
    refuse_unknown_options(options, OPTIONS)
    if run.record.settings.generates:
        raise HoldfairError(f"{run.folder} holds a generator, which has no threshold.")
    if out is None and (run.folder.resolve().parent.parent / STUDY_RECORD).exists():
        raise HoldfairError(f"{run.folder} is part of a study. Change a copy of it, with --out.")
    with staged(out, RECORD) if out else revised(run.folder) as stage:
        run = Run.open(run.folder)  # it may have changed before the lock was taken
        for name in run.record.checksums if out else ():
            (stage / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(run.file(name), stage / name)
        (record := write_decided(run.record, options, run.file, stage)).save(stage)
        page = run_page(changed := _Revised(out or run.folder, record, stage=stage))
        write_page(page, stage / REPORT)
        write_text(stage / CARD, model_card(changed, page))
        for name in REPORT, CARD:
            write_receipt(changed.folder / name, stage / name)
    return Run.open(out or run.folder)


def _decisions(
    record: RunRecord, options: Mapping[str, Any], file: Callable[[str], Path]
) -> dict[int, Decision | None]:
    """The decision for the full model, under `WHOLE`, and for each cross-fitted one, by fold."""
    rule = (record.decision.rule if record.decision else Rule()).updated(options)
    positive = record.flagged_class if record.flagged_class in record.encoding.classes else None
    require_decidable(rule, positive, record.deciding_attributes)
    assert positive is not None
    if rule.threshold and not rule.reads_group:
        return {WHOLE: Decision(positive, rule, rule.threshold)}
    if TUNING not in record.checksums:
        raise HoldfairError(
            "This run kept no rows to choose a threshold on. State one with --threshold, or "
            "train it again."
        )
    rows = pd.read_parquet(file(TUNING))
    folds = dict(iter(rows.groupby(rows.get("fold", np.full(len(rows), WHOLE)))))
    whole, ours = record.decision, folds.pop(WHOLE)
    if not whole or Rule().updated(options) != Rule():
        whole = Decision.tuned(positive, rule, ours, record.deciding_attributes)
    # The folds measure the stored model, so they follow its rule and pick none of their own.
    with silenced():
        return {WHOLE: whole} | {
            fold: whole and whole.retuned(each) for fold, each in folds.items()
        }
