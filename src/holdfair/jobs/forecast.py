"""What an unrepaired holdout would do to each group, from small rehearsals of the run.

Each rehearsal trains a cheap stand-in twice: guided by the real holdout, and by one of the target's
composition, filled up with training rows. Other training rows take the place of test rows.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from holdfair.audit import Audit
from holdfair.core.attributes import groups_of, joined
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import progress
from holdfair.guides import guide_named
from holdfair.jobs.job import Job
from holdfair.jobs.rehearsal import REHEARSALS, Rehearsal, stand_in
from holdfair.metrics.estimates import Estimate

_FEWEST_ROWS = 200
_FEWEST_COUNTED = 15
_LEVEL = 0.9
# A stand-in is not the model. Its error grows with the harm, and most for the groups that suffer.
_MISMATCH_OWN, _MISMATCH_SHARED = 0.2, 0.22


def with_forecast(audit: Audit, job: Job) -> Audit:
    job.require_labels()
    if job.settings.generates:
        raise HoldfairError(
            "Forecasts are for classifiers. For a generator, `holdfair score --guide fairgen` "
            "gives the shares that the holdout would bring about."
        )
    if not guide_named(job.settings.guide).reads_holdout:
        raise HoldfairError(
            f"The guide {job.settings.guide!r} reads no holdout, so has no forecast."
        )
    if len(job.train) < _FEWEST_ROWS:
        return audit.with_forecast({}, f"No forecast: it needs {_FEWEST_ROWS} training rows.")
    proxy = stand_in(job)
    rehearsal = Rehearsal.of(proxy)
    changes = np.full((REHEARSALS, len(proxy.train)), np.nan)
    with progress("Forecast", REHEARSALS, "rehearsal") as bar:
        for turn in range(REHEARSALS):
            tested, change = rehearsal.run(turn)
            changes[turn, tested] = change
            bar.update()
    if job.positive_id is not None:
        changes[:, proxy.train.labels != job.positive_id] = np.nan

    attributes = proxy.train.groups
    levels = {name: [name] for name in attributes} | {joined(attributes): list(attributes)}
    forecasts = {
        level.attribute: _by_group(changes, groups_of(attributes[levels[level.attribute]]))
        for level in audit.coverage
    }
    note = (
        f"The forecast is each group's change in recall (TPR) under unrepaired "
        f"{job.settings.guide}, against a holdout of the same size with the target's composition. "
        "Its intervals are 90%."
    )
    given = forecasts[audit.coverage[-1].attribute]
    if few := [count.group for count in audit.groups if count.group not in given]:
        note += f" There is none for {listing(few)}: too few training rows to measure a TPR on."
    return audit.with_forecast(forecasts, note)


def _by_group(changes: NDArray[np.float64], groups: pd.Categorical) -> dict[str, Estimate]:
    """`changes` has 1 where the real holdout gained a row in a rehearsal, and -1 for a loss."""
    by_turn = pd.DataFrame(changes.T).groupby(np.asarray(groups))
    rows = by_turn.count().sum(axis=1)
    means = by_turn.mean()[rows >= _FEWEST_COUNTED]
    value = means.mean(axis=1)
    # Three rehearsals say little about one group's spread, so it is pooled with the others'.
    spread = means.var(axis=1)
    noise = (spread.fillna(spread.mean()) + spread.mean()) / 2
    mismatch = (_MISMATCH_OWN * value) ** 2 + _MISMATCH_SHARED**2 * (value**2).mean()
    freedom = 4 * (REHEARSALS - 1) / (1 + 1 / max(len(means), 1))  # Satterthwaite's, for that mix
    reach = stdtrit(freedom, (1 + _LEVEL) / 2)
    margin = reach * np.sqrt(noise * (1 + 1 / REHEARSALS) + mismatch)
    ends = (value - margin).clip(-1), (value + margin).clip(upper=1)
    return {
        name: Estimate(*map(float, row))
        for name, *row in zip(value.index, value, *ends, strict=True)
    }
