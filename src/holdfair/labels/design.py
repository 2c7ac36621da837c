"""The sampling design: how rows came to be checked, and so which rows each can stand for.

What was recorded, or stated with --drawn, is taken as it is. Otherwise the checked rows are
compared with the table. A difference can have several causes, and each is kept as a *reading*: a
set of weights under which a correction has to help.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.optimize import brentq

from holdfair.core.draws import Positions
from holdfair.core.errors import counted, listing
from holdfair.labels.class_shares import ClassShares
from holdfair.labels.data import LabelledData
from holdfair.labels.drift import DOUBT, SCORE, Drift, compared_rows
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.metrics.counts import Mask
from holdfair.metrics.estimates import Floats
from holdfair.metrics.survey import weights_by_round
from holdfair.metrics.wording import series

FEWEST_CHECKS = 20
_REFUTED = 6.0  # a chi-square this much higher rejects a reading, at odds of 20 to 1
_MORE_DOUBTFUL, _APART = 2.5, 3.5  # standard errors
_LEAST = 0.01  # the smallest factor by which a check that found a wrong label is down-weighted
_MOST_UNCOVERED = 0.1  # the largest share of uncovered rows that still allows overall figures
_STATISTICS = 50  # principal components that help to estimate the classes' shares
_PLAN = "Check a sample that `holdfair plan --recheck` chooses."


@dataclass(frozen=True, eq=False)
class Draw:
    """Holdout `rows` that stand for the `covered` rows of the table, under each of its `readings`.

    The correction uses the first reading. If the rows support no estimate, `obstacle` says why.
    """

    rows: Positions
    readings: list[Floats]
    covered: Mask
    notes: list[str] = field(default_factory=list)
    obstacle: str | None = None
    by_class: ClassShares | None = None  # the estimated true shares, if drawn by class
    chance: Floats | None = None  # weights that undo a preference for rows with wrong labels
    is_raked: bool = False  # whether its weights make up for a difference that nobody recorded

    @property
    def weights(self) -> Floats:
        return self.readings[0]


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """The samples: `rechecked` training rows, and `separate` rows from outside the table."""

    rechecked: Draw | None
    separate: Draw | None
    notes: list[str]

    @classmethod
    def of(cls, data: LabelledData, given: OutOfFold) -> Self:
        sampling, is_again = data.sampling, data.originals >= 0
        is_sample = ~sampling["drawn"].isin(["chosen", "split"]).to_numpy()
        # A row of the table that was certain to be checked stands for itself alone.
        again = data.holdout_rows[is_sample & is_again & (sampling["probability"] != 1)]
        apart = data.holdout_rows[is_sample & ~is_again]
        rechecked = _rechecked(data, given, again) if len(again) else None
        separate = _separate(data, given, apart) if len(apart) else None
        notes = [note for each in (rechecked, separate) if each for note in each.notes]
        if chosen := int((sampling["drawn"] == "chosen").sum()):
            notes.append(
                f"{counted(chosen, 'checked row')} came from no sample. They are corrected, and "
                "nothing is inferred from them."
            )
        return cls(rechecked if rechecked and len(rechecked.rows) else None, separate, notes)

    @property
    def draws(self) -> list[Draw]:
        return [each for each in (self.rechecked, self.separate) if each]

    @property
    def rows(self) -> Positions:
        return np.concatenate([np.arange(0), *(each.rows for each in self.draws)])

    @property
    def covered(self) -> Mask:
        return np.logical_or.reduce([each.covered for each in self.draws])

    @property
    def measuring(self) -> Draw | None:
        """The draw that figures rest on. Rows with both labels say far more than separate ones."""
        usable = [each for each in self.draws if not each.obstacle]
        is_thin = len(usable) == 2 and len(usable[0].rows) < min(FEWEST_CHECKS, len(usable[1].rows))
        return usable[is_thin] if usable else None

    @property
    def obstacle(self) -> str | None:
        if self.measuring:
            return None
        usual = f"No checked row is part of a sample, so none stands for other rows. {_PLAN}"
        return next((each.obstacle for each in self.draws), usual)


def class_shares(
    data: LabelledData, given: OutOfFold, rows: Positions, counts: Floats
) -> ClassShares:
    """The classes' true shares, in a population that has these rows' mix of groups."""
    trained = compared_rows(data, given)
    both = np.concatenate([trained, rows])
    expected, groups = np.exp(given.scores[both]).astype(float), given.groups[both]
    statistics = np.hstack([expected, given.components(both)[:, :_STATISTICS]])
    members = np.eye(given.groups.max() + 1)[groups[: len(trained)]]
    means = ((members / members.sum(axis=0)).T @ statistics[: len(trained)])[groups]
    ours, theirs = np.split(statistics - means, [len(trained)])
    usual = means[len(trained) :, : expected.shape[1]].mean(axis=0)
    return ClassShares.of(ours, theirs, data.labels[rows], usual / usual.sum(), counts)


def _rechecked(data: LabelledData, given: OutOfFold, rows: Positions) -> Draw:
    """Rows without recorded probabilities count as a round before all the others."""
    size, groups = len(data.train), given.groups[data.train_rows]
    sampling = data.sampling.iloc[rows - size]
    probabilities = sampling["probability"].to_numpy(copy=True)
    is_guessed = np.isnan(probabilities)
    found = Draw(rows, [], np.ones(size, bool))
    if is_guessed.any():
        found = _unrecorded(data, given, rows[is_guessed])
        is_usable = len(found.rows) and not found.obstacle
        if not (is_usable or is_guessed.all()):  # the planned rounds then stand alone
            note = "Checked rows without probabilities stand only for themselves."
            return replace(_rechecked(data, given, rows[~is_guessed]), notes=[note])
        if not is_usable:
            return found
        probabilities[is_guessed] = 1 / found.weights.clip(1 + 1e-6)
    is_left = np.ones(size, bool)
    is_left[np.setdiff1d(data.originals[data.originals >= 0], data.originals[rows - size])] = False
    sizes = np.bincount(groups, is_left & found.covered)
    rounds = np.where(is_guessed, 0, sampling["round"])
    weights = weights_by_round(probabilities, rounds, given.groups[rows], sizes)
    covered = found.covered & np.isin(groups, given.groups[rows])
    return replace(found, rows=rows, readings=[weights], covered=covered)


def _unrecorded(data: LabelledData, given: OutOfFold, rows: Positions) -> Draw:
    """Infer weights for rechecks with no recorded design, which may have favoured wrong labels."""
    drift, (weights, covered) = Drift.of(data, given, rows), _by_group(data, given, rows)
    is_wrong = (data.labels[rows] != data.labels[drift.rows]) & data.has_vote[drift.rows]
    is_stated = bool((data.sampling["drawn"].iloc[rows - len(data.train)] != "").all())
    doubt, (raked, within, matched) = drift.trait(DOUBT), drift.raked(weights)
    cells = given.groups[data.train_rows] * len(data.train.classes) + data.labels[data.train_rows]
    ours = cells[drift.rows]
    by_label = np.bincount(cells)[ours] / np.bincount(ours)[ours]
    favours_doubt = drift.departures(doubt, by_label)[0] > _MORE_DOUBTFUL
    if is_wrong.all() or (favours_doubt and drift.bare(doubt, np.inf).mean() > _MOST_UNCOVERED):
        note = (
            "Only doubtful rows were checked again. They are corrected, and show nothing about "
            "the others."
        )
        return Draw(rows[:0], [weights[:0]], np.zeros_like(covered), [note])

    def excess(share: float) -> float:
        return float(drift.departures(doubt, weights * np.where(is_wrong, share, 1))[0])

    if is_stated or not is_wrong.any() or excess(1) < _MORE_DOUBTFUL * (not favours_doubt):
        return _weighted(rows, raked, covered & within, matched)
    # Down-weight the wrong labels until the checks' mean doubt matches the table's.
    chance = np.where(is_wrong, _LEAST if excess(_LEAST) > 0 else brentq(excess, _LEAST, 1), 1)
    if not favours_doubt and drift.differing(weights * chance, drift.traits):
        return _weighted(rows, raked, covered & within, matched)
    note = (
        "Doubtful labels were checked more often than others. If some rows were checked because "
        "they were known to be wrong, such as appeals, they overstate the mistakes, and so the "
        "correction assumes that some were. Give such rows apart with --appeals, or if there are "
        "none, say `--drawn random`."
    )
    readings = [drift.raked(weights * chance)[0], raked]
    return Draw(rows, readings, covered & within, [note], note, chance=chance, is_raked=True)


def _separate(data: LabelledData, given: OutOfFold, rows: Positions) -> Draw:
    """Weights for holdout rows from outside the table, which may have been drawn by true class."""
    sampling = data.sampling.iloc[rows - len(data.train)]
    weights, covered = _by_group(data, given, rows, sampling["probability"].to_numpy())
    drawn = set(sampling["drawn"][sampling["probability"].isna()])
    if not drawn & {"", "by-class"}:
        return Draw(rows, [weights], covered)
    labels, classes = data.labels[rows], len(data.train.classes)
    held = (np.bincount(labels, minlength=classes) + 0.5) / (len(rows) + classes / 2)
    shift = class_shares(data, given, rows, np.zeros(classes))
    usual = _given_shares(data, given)[given.groups[rows]].mean(axis=0)
    by_class, as_given = (weights * (each / held)[labels] for each in (shift.shares, usual))
    if "" not in drawn:
        note = "The holdout was drawn by class, so it does not show the classes' true shares."
        return Draw(rows, [by_class], covered, [note], f"{note} {_PLAN}", shift)
    drift = Drift.of(data, given, rows)

    def misfit(weights: Floats) -> float:
        return float(np.sum(drift.departures(drift.trait(SCORE), weights) ** 2))

    # Covariate shift biases the estimate, so also try the shares nearest the given ones that fit.
    between = (by_class + part * (as_given - by_class) for part in np.linspace(1, 0, 11))
    most = misfit(by_class) + _REFUTED
    readings = [by_class, next(each for each in between if misfit(each) < most)]
    if (apart := _drawn_apart(drift, weights, by_class)) is not None:
        is_apart = given.groups[rows] == apart
        rest = _separate(data, given, rows[~is_apart])
        whom = data.groups_beside_classes[rows[is_apart]]
        note = (
            f"The holdout's rows of {listing(whom.unique(), most=5)} are unlike that group's "
            "training rows, as if some classes had been favoured. They were not used to judge "
            "labels."
        )
        return replace(rest, notes=[note, *rest.notes], obstacle=f"{note} {_PLAN}")
    raked, within, matched = drift.raked(weights)
    could_be_by_class = misfit(as_given) < misfit(weights) + _REFUTED
    if not (matched or (could_be_by_class and _mix_differs(data, given, rows, as_given))):
        return Draw(rows, [weights], covered)
    odd = f"its share of the class {data.train.classes[np.abs(held - usual).argmax()]!r}"
    is_by_class = not drift.differing(by_class, drift.traits)
    note = (
        "The holdout differs from the training rows in "
        f"{series([*matched, odd][: len(matched) + is_by_class] or [odd])}. A draw by class, a "
        "shift of inputs or biased labels could each be behind that, so a correction has to help "
        "under each reading. If you know how it was drawn, `--drawn random` or `--drawn "
        "by-class` unlocks the whole correction."
    )
    if not is_by_class:
        return Draw(rows, [raked, by_class], covered & within, [note], note, is_raked=True)
    if within.mean() < 1 - _MOST_UNCOVERED:
        # Many uncovered rows suggest more than a draw by class, so average both readings' shares.
        shifted = np.bincount(labels, raked, classes) / raked.sum()
        shift = replace(shift, shares=(shift.shares + shifted) / 2)
    return Draw(rows, [*readings, raked], covered & within, [note], note, shift)


def _drawn_apart(drift: Drift, weights: Floats, by_class: Floats) -> int | None:
    """The group, if any, whose holdout rows were sampled with another class mix than the rest.

    That would look like label bias, but unlike label bias it also shifts the model's scores.
    """
    groups, score = drift.groups[drift.rows], drift.trait(SCORE)

    def departure(ours: Mask, weights: Floats) -> float:
        return float(np.abs(drift.among(ours).departures(score, weights[ours])).max())

    judged = np.flatnonzero(np.bincount(groups) >= FEWEST_CHECKS).tolist()
    worst = max(judged, key=lambda each: departure(groups == each, weights), default=None)
    if worst is None or np.sum(groups != worst) < FEWEST_CHECKS:
        return None
    ours, others = groups == worst, groups != worst
    is_odd = departure(ours, weights) > _APART > departure(others, weights) + 1
    is_explained = max(departure(ours, by_class), departure(others, by_class)) < _APART - 1
    return worst if is_odd and not is_explained else None


def _mix_differs(data: LabelledData, given: OutOfFold, rows: Positions, as_given: Floats) -> bool:
    """Whether the class shares differ in every large group. Biased labels would move only some."""
    shares, groups, even = _given_shares(data, given), given.groups[rows], np.ones(len(rows))

    def mix(ours: Mask, weights: Floats) -> float:
        """The G statistic of some rows' true classes against their given labels' shares."""
        expected = shares[given.groups[rows[ours]]].mean(axis=0)
        found = np.bincount(data.labels[rows[ours]], weights[ours], len(expected))
        found = found / weights[ours].sum()
        people = len(np.unique(data.families[rows[ours]]))
        return float(2 * people * found @ np.log((found + 1e-9) / (expected + 1e-9)))

    freedom = shares.shape[1] - 1
    large = [groups == each for each in np.flatnonzero(np.bincount(groups) > len(rows) / 4)]
    is_clear = mix(groups >= 0, even) > freedom + 3 * np.sqrt(2 * freedom)
    return is_clear and all(mix(ours, even) > mix(ours, as_given) + 2 for ours in large)


def _weighted(rows: Positions, weights: Floats, covered: Mask, matched: list[str]) -> Draw:
    if not matched:
        return Draw(rows, [weights], covered)
    note = (
        f"The checked rows differ from the others in {series(matched)}, and are weighted to match."
    )
    obstacle = None
    if covered.mean() < 1 - _MOST_UNCOVERED:
        note += (
            f" {1 - covered.mean():.0%} of the rows are unlike any that was checked, and are left "
            "as they are."
        )
        obstacle = f"{note} {_PLAN}"
    return Draw(rows, [weights], covered, [note], obstacle, is_raked=True)


def _by_group(
    data: LabelledData, given: OutOfFold, rows: Positions, probabilities: Floats | None = None
) -> tuple[Floats, Mask]:
    """Weights that add up to each group's training rows, and the rows that they cover."""
    groups, trained = given.groups[rows], given.groups[data.train_rows]
    weights = np.ones(len(rows))
    if probabilities is not None and not np.isnan(probabilities).any():
        weights = 1 / probabilities
    weights = weights * np.bincount(trained)[groups] / np.bincount(groups, weights)[groups]
    return weights, np.isin(trained, groups)


def _given_shares(data: LabelledData, given: OutOfFold) -> Floats:
    """The given labels' shares, by group and class."""
    counts = np.zeros((given.groups.max() + 1, len(data.train.classes)))
    cells = given.groups[data.train_rows], data.labels[data.train_rows]
    np.add.at(counts, cells, data.has_vote + 1e-9)
    return counts / counts.sum(axis=1, keepdims=True)
