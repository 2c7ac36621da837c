"""What a run keeps of a trained classifier's probabilities, and what they show of its labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.audit.agreement import contradiction_in, uneven_labels
from holdfair.audit.result import CONTRADICTS
from holdfair.core.attributes import groups_of
from holdfair.core.draws import Positions, matching_weights
from holdfair.core.split import Split
from holdfair.core.verdict import Tone, Verdict
from holdfair.io.checks import originals
from holdfair.io.targets import target_shares
from holdfair.labels.cross_fitting import Fold, Probabilities
from holdfair.labels.data import TrainingSet
from holdfair.labels.label_model import LabelModel
from holdfair.labels.rates import bias_told
from holdfair.labels.unseen import StandIns, may_memorise
from holdfair.metrics.classification import measure, read_predictions
from holdfair.metrics.framing import Framing
from holdfair.metrics.survey import weights_by_round
from holdfair.metrics.wording import leading, named
from holdfair.model.calibration import Scored, true_probabilities
from holdfair.model.learner import Fitted, Learner
from holdfair.model.thresholds import Rule, prediction_columns
from holdfair.runs.deciding import require_decidable
from holdfair.runs.inputs import RunInputs
from holdfair.runs.reference import Reference
from holdfair.runs.run import (
    CHECKS,
    ENTITY,
    PREDICTIONS,
    STEERED,
    TUNING,
    UNSTEERED,
    WHOLE,
    group_column,
)

_ROWS, _FEWEST_OF_A_GROUP = 40_000, 200
_UNCHECKED = (
    "No row was checked, so nothing vouches for the labels or the model. Check the rows that "
    "`holdfair plan --recheck` chooses, and give them as --holdout."
)
_PICTURES = 5_000  # each takes a pass through the network

# By role: some positions, and their probabilities by class.
ScoredRows = Mapping[str, tuple[Positions, NDArray[np.float32]]]
# The probabilities of some rows of the set with this role.
Predict = Callable[[str, NDArray[np.int64]], NDArray[np.float32]]


def sampled(run: RunInputs, split: Split) -> Positions:
    """A sample with about equally many rows of each group, or all the rows of a small one."""
    groups, rng = run.deciding_groups(split), np.random.default_rng(run.settings.seed)
    sizes = np.bincount(groups.codes)
    most = max(_FEWEST_OF_A_GROUP, (_PICTURES if split.holds_images else _ROWS) // len(sizes))
    return np.flatnonzero(rng.random(len(split), np.float32) < (most / sizes.clip(1))[groups.codes])


def tuning_rows(
    run: RunInputs, scored: ScoredRows, soft_labels: Any, saw_holdout: bool
) -> pd.DataFrame:
    """The table to tune a threshold on: a sample of training rows, scored and calibrated."""
    positive = run.train.classes.index(str(run.flagged_class))
    groups = {role: run.deciding_groups(run.splits[role]) for role in scored}
    names = pd.Index(np.concatenate([each.categories for each in groups.values()])).unique()
    sets = {}
    for role, (rows, probabilities) in scored.items():
        labels = np.asarray(run.splits[role].labels)[rows] == positive
        if role == "train" and soft_labels is not None:
            labels = soft_labels[rows, positive]
        codes = names.get_indexer(groups[role].categories)[groups[role].codes[rows]]
        sets[role] = Scored(probabilities[:, positive].astype(float), labels.astype(float), codes)
    train, rows = sets["train"], scored["train"][0]
    codes = groups["train"].codes[rows]
    weights = np.bincount(groups["train"].codes)[codes] / np.bincount(codes)[codes]
    if run.target != "auto":
        shares, every = target_shares(run.target, run.train.groups), groups_of(run.train.groups)
        weights *= 1e-9 + matching_weights(every, shares)[rows]
    truth = true_probabilities(train, sets.get("holdout"), saw_holdout)
    numbers = {"score": train.scores, "probability": truth, "weight": weights}
    return pd.DataFrame(numbers, dtype=np.float32).assign(
        group=pd.Categorical.from_codes(train.groups, names),
        likeliest=scored["train"][1].argmax(axis=1) == positive,
    )


def label_concerns(
    run: RunInputs, scored: ScoredRows, reference: Reference | None
) -> list[Verdict]:
    if record := reference and reference.details.get("relabelling"):
        return list(_of_relabelling(record))
    if not (holdout := run.holdout) or "split" in run.sources:  # a split checks no labels
        return []
    found, labels = run.contradiction, np.asarray(holdout.labels)
    is_fresh = originals(run.train, holdout) < 0
    if not found and "holdout" in scored:
        rows, probabilities = scored["holdout"]
        scores = np.log(probabilities[is_fresh[rows]].clip(1e-6))
        found = contradiction_in(scores, labels[rows[is_fresh[rows]]], holdout.classes)
    if found:
        return [Verdict(Tone.PROBLEM, CONTRADICTS, [found.message], actions=[found.remedy])]
    if not (run.flagged_class and is_fresh.all()):
        return []
    positive, names = holdout.classes.index(run.flagged_class), list(run.deciding_attributes)
    sides = [(s.groups[names], np.asarray(s.labels) == positive) for s in (run.train, holdout)]
    return [
        Verdict(
            Tone.PROBLEM,
            f"The training labels of {named(each.attribute, [each.group])} look biased.",
            affected=[each.told(run.flagged_class)],
            actions=[
                "Run `holdfair labels` to confirm it, and train with `holdfair fit` to correct it."
            ],
        )
        for each in uneven_labels(sides[0], sides[1])[:1]
    ]


def _of_relabelling(record: dict[str, Any]) -> Iterator[Verdict]:
    if unchecked := record.get("unchecked"):
        whom = named("", unchecked)
        headline = f"The holdout could not check the training labels of {whom}."
        action = f"Add a random sample of {whom} to the holdout, and fit again."
        yield Verdict(Tone.UNCLEAR, headline, actions=[action])
    if not (biases := record.get("biases")):
        return
    whom = named("", list(dict.fromkeys(bias["group"] for bias in biases)))
    actions = [
        "Find out how those labels were made, starting from the most doubtful.\n`holdfair labels`"
    ]
    if record["applied"] == "relabel":
        reason = (
            "This model was trained on labels that the holdout corrected, which lessens the bias."
        )
    else:
        reason = "The holdout did not show that a correction would help, so the model has the bias."
        actions.append(f"Add trusted rows of {whom} to the holdout, and fit again.")
    headline = f"The training labels of {whom} are biased."
    yield Verdict(Tone.PROBLEM, headline, [reason], leading([*map(bias_told, biases)], 3), actions)


def check_measurable(run: RunInputs) -> None:
    run.require_labels()
    labels = pd.Categorical.from_codes(run.evaluated.labels, run.evaluated.classes)
    framing = Framing().updated(run.deciding)
    measure(read_predictions(labels, labels, run.evaluated.groups, None, run.positive), framing)
    require_decidable(Rule().updated(run.deciding), run.flagged_class, run.deciding_attributes)


@dataclass(frozen=True)
class Predicted:
    """What a classifier's figures will rest on, and what was seen of its labels."""

    evaluated_on: Literal["test", "holdout", "checks", "nothing"]
    concerns: list[Verdict]
    obstacle: str | None = None


@dataclass(frozen=True)
class Scorer:
    """How a trained model scores rows. Thresholds are tuned on training rows `as_if_new`."""

    predict: Predict
    as_if_new: Probabilities
    saw_holdout: bool

    @classmethod
    def of_one_fit(
        cls, run: RunInputs, learner: Learner, given: TrainingSet, model: Fitted
    ) -> Self:
        def predict(role: str, rows: Positions) -> NDArray[np.float32]:
            return np.exp(model.log_probabilities(learner.prepared(run.splits[role]).take(rows)))

        stand_ins = StandIns(learner, given, run.settings.seed, model.details)
        saw_holdout = given.targets is not None or len(given.rows) > len(run.train)
        needed = stand_ins if may_memorise(learner, given.rows) else None
        return cls.of(run, predict, needed, saw_holdout)

    @classmethod
    def of(
        cls, run: RunInputs, predict: Predict, stand_ins: StandIns | None, saw_holdout: bool
    ) -> Self:
        """Without `stand_ins`, the model is taken to have memorised nothing."""

        def as_if_new(rows: Positions) -> NDArray[np.float32]:
            if not stand_ins:
                return predict("train", rows)
            read = stand_ins.learner.prepared(run.train).take(rows)
            groups = run.deciding_groups(run.train).codes[rows]
            flagged = run.train.classes.index(str(run.flagged_class))
            return stand_ins.as_if_new(predict("train", rows), read, groups, flagged)

        return cls(predict, as_if_new, saw_holdout)

    def for_tuning(self, role: str, rows: Positions) -> NDArray[np.float32]:
        return self.as_if_new(rows) if role == "train" else self.predict(role, rows)


def write_predictions(
    run: RunInputs, scorer: Scorer, reference: Reference | None, folder: Path
) -> Predicted:
    """Write the predictions for the evaluated rows, and the table for tuning thresholds."""
    role, split = "test" if run.test else "holdout" if run.holdout else "train", run.evaluated
    table = _table(run, split, scorer.predict(role, np.arange(len(split))))
    table.to_parquet(folder / PREDICTIONS, index=False)
    is_separate = bool(run.holdout and (originals(run.train, run.holdout) < 0).all())
    is_unsteered = run.settings.guide in UNSTEERED or not (reference or scorer.saw_holdout)
    measures = role == "test" or (is_separate and is_unsteered)
    if measures and split.sampling is not None and split.sampling["probability"].notna().any():
        weights = _design_weights(split.sampling, run.deciding_groups(split).codes)
        pd.DataFrame({"weight": weights}).to_parquet(folder / CHECKS)
    trained, held = np.arange(len(run.train)), np.arange(len(run.holdout or ()))
    if scored := scored_rows(run, scorer.for_tuning, trained, held):
        soft = reference.values if reference and "relabelling" in reference.details else None
        # The holdout helps to tune thresholds only if it has no rechecks and gives no figures.
        is_fair = is_separate and not (measures and role == "holdout")
        used = scored if is_fair else {"train": scored["train"]}
        rows = tuning_rows(run, used, soft, scorer.saw_holdout)
        rows.assign(fold=WHOLE).to_parquet(folder / TUNING, index=False)
    concerns = label_concerns(run, scored, reference)
    if measures:
        return Predicted("test" if run.test else "holdout", concerns)
    return Predicted("nothing", concerns, STEERED if run.holdout else _UNCHECKED)


def _design_weights(sampling: pd.DataFrame, strata: Positions) -> NDArray[np.float64]:
    """A row that was added to a plan by hand is no part of the sample, and has no weight."""
    is_drawn, weights = sampling["probability"].notna().to_numpy(), np.zeros(len(sampling))
    probabilities, rounds = (sampling[n].to_numpy()[is_drawn] for n in ("probability", "round"))
    weights[is_drawn] = weights_by_round(probabilities, rounds, strata[is_drawn])
    return weights


def write_cross_fitted(
    run: RunInputs, found: LabelModel, folds: Iterable[Fold], folder: Path
) -> None:
    """Replace the stored predictions with out-of-fold ones, and write the checks' weights."""
    data, survey = found.data, found.survey()
    assert survey
    probabilities = np.empty((len(data.both), len(data.train.classes)), np.float32)
    numbers, size = np.empty(len(data.both), np.int8), len(data.train)
    tuning = [pd.read_parquet(folder / TUNING)] if run.flagged_class else []
    for place, fold in enumerate(folds):
        probabilities[fold.rows], numbers[fold.rows] = fold.predict(fold.rows), place

        def predict(role: str, rows: Positions, fold: Fold = fold) -> NDArray[np.float32]:
            return fold.predict(rows + size * (role == "holdout"))

        others = np.setdiff1d(np.arange(len(data.both)), fold.rows)
        held = others[others >= size] - size if (data.originals < 0).all() else others[:0]
        if scored := scored_rows(run, predict, fold.tuned_on, held):
            own = tuning_rows(run, scored, fold.labels, fold.saw_holdout)
            tuning.append(own.assign(fold=place))
    if tuning:
        pd.concat(tuning, ignore_index=True).to_parquet(folder / TUNING, index=False)
    # A separate holdout is measured directly. Rechecks correct an estimate over the whole table.
    is_separate = survey.population is not None
    split = run.evaluated if is_separate else run.train
    rows = data.holdout_rows if is_separate else data.train_rows
    table, places = _table(run, split, probabilities[rows]), survey.rows - rows[0]
    checks = pd.DataFrame({"given": table["label"], "fold": numbers[rows], "weight": 0.0})
    checks.loc[places, "weight"] = survey.weights
    if not is_separate:
        true = np.full(size, -1)
        true[places] = survey.classes
        table["label"] = pd.Categorical.from_codes(true, split.classes)
        checks = checks.join(pd.DataFrame(survey.probabilities).add_prefix("expected_"))
    table.to_parquet(folder / PREDICTIONS, index=False)
    checks.to_parquet(folder / CHECKS, index=False)


def scored_rows(
    run: RunInputs, predict: Predict, trained: Positions, held: Positions
) -> ScoredRows:
    """Predict a sample of the `trained` and `held` rows. Empty if there is no class to flag."""
    if run.holdout and run.holdout.sampling is not None:  # chosen rows say nothing of others
        held = held[run.holdout.sampling["drawn"].to_numpy()[held] != "chosen"]
    scored = {}
    for role, among in [("train", trained), ("holdout", held)] if run.flagged_class else ():
        if not len(among):
            continue
        sample = sampled(run, run.splits[role])
        if len(rows := np.intersect1d(sample, among)):
            scored[role] = rows, predict(role, rows)
    return scored


def _table(run: RunInputs, split: Split, probabilities: NDArray[np.float32]) -> pd.DataFrame:
    names = split.names.reset_index(drop=True)
    frame = names.assign(label=pd.Categorical.from_codes(split.labels, split.classes))
    every_class = bool(run.flagged_class)
    frame = frame.join(prediction_columns(probabilities, split.classes, every_class=every_class))
    groups = split.groups.rename(columns=group_column).drop(columns=frame.columns, errors="ignore")
    if (entities := split.entities) is not None:
        groups[ENTITY] = pd.arrays.IntegerArray(entities.astype(np.int64), entities == 0)
    return frame.join(groups)
