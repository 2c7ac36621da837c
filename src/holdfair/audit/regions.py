"""Parts of the training data that a holdout leaves bare, found without group labels.

A candidate region is a row's nearest neighbours within its class, among training and holdout rows
together. The search never sees which split a row is from, so if the holdout is representative,
a region's holdout count is exactly hypergeometric. Benjamini and Yekutieli's correction covers the
search, as it allows for the overlap between regions.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control, hypergeom
from sklearn.decomposition import PCA
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize, scale

from holdfair.audit.result import Region
from holdfair.core.errors import HoldfairError
from holdfair.core.progress import log
from holdfair.core.values import as_categories
from holdfair.metrics.estimates import ALPHA, Integers

_MOST_REGIONS = 30
_MOST_TRAIN, _MOST_HOLDOUT = 30_000, 10_000
# Expected holdout rows per region: about the fewest for which an empty region is significant.
_EXPECTED = 12
_DIMENSIONS = 32
_OVERLAP = 0.1
_EXAMPLES = 9


def uncovered_regions(
    train: NDArray[Any],
    holdout: NDArray[Any],
    train_labels: Any = None,
    holdout_labels: Any = None,
    *,
    angular: bool = True,
) -> tuple[Region, ...]:
    """The barest regions first, from feature matrices. Set `angular` off for a table's columns."""
    rng = np.random.default_rng(0)
    ours = np.sort(rng.permutation(len(train))[:_MOST_TRAIN])
    theirs = np.sort(rng.permutation(len(holdout))[:_MOST_HOLDOUT])
    if len(ours) + len(theirs) < len(train) + len(holdout):
        log.info("Regions count a sample: %d training, %d holdout rows.", len(ours), len(theirs))
    if len(theirs) < 2 * _EXPECTED:
        raise HoldfairError(
            f"{len(theirs)} holdout rows are too few to show a bare region. "
            f"Give at least {2 * _EXPECTED}, and several hundred for regions of a useful size."
        )
    features = np.concatenate([train[ours], holdout[theirs]], dtype=np.float32)
    if features.ndim != 2 or not np.isfinite(features).all():
        raise HoldfairError("Regions need one vector of finite numbers for each row.")
    if angular:
        features = normalize(scale(features.astype(float))).astype(np.float32)
    names = np.full(len(features), None)
    if train_labels is not None:
        names = np.concatenate([np.asarray(train_labels)[ours], np.asarray(holdout_labels)[theirs]])
    labels = as_categories(names)

    size = round(_EXPECTED * len(features) / len(theirs))
    # A random order, so that ties between equal rows favour neither split.
    order = rng.permutation(len(features))
    balls = [
        ball
        for code in range(len(labels.categories))
        for ball in _balls(features, order[labels.codes[order] == code], size, angular)
    ]
    sizes = [len(ball[:size]) for ball in balls]
    held = np.array([(ball[:size] >= len(ours)).sum() for ball in balls])
    around = [(ball >= len(ours)).mean() for ball in balls]
    cases, case = np.unique([held, sizes], axis=1, return_inverse=True)
    alone = hypergeom.cdf(cases[0], len(features), len(theirs), cases[1])[case]
    p = false_discovery_control(alone.clip(0, 1), method="by")

    regions: list[Region] = []
    taken = np.zeros(len(features), bool)
    for index in np.lexsort((around, alone)):
        if p[index] > ALPHA or len(regions) == _MOST_REGIONS:
            break
        ball = balls[index][:size]
        if taken[ball].mean() <= _OVERLAP:
            taken[balls[index]] = True  # and its surroundings, so the next one is elsewhere
            members = tuple(ours[ball[ball < len(ours)]].tolist())
            regions.append(
                Region(
                    label=None if train_labels is None else labels[ball[0]],
                    train_rows=len(members),
                    holdout_rows=int(held[index]),
                    expected_rows=len(members) * len(theirs) / len(ours),
                    p_value=float(p[index]),
                    examples=members[:_EXAMPLES],
                    members=members,
                )
            )
    return tuple(regions)


def _balls(features: NDArray[Any], rows: Integers, size: int, angular: bool) -> Iterator[Integers]:
    """Neighbours, nearest first, out to twice `size`. The outer half breaks ties in rank."""
    points = features[rows] - features[rows].mean(axis=0)
    if len(rows) <= size or not points.any():
        yield rows[np.argsort(np.square(points).sum(axis=1), kind="stable")]
        return
    if min(points.shape) > _DIMENSIONS:
        points = PCA(_DIMENSIONS, random_state=0).fit_transform(points)
    if angular:
        points = normalize(points)
    reach = min(2 * size, len(rows))
    centres = points[: _EXPECTED * len(rows) // size]  # each row falls in about this many balls
    for chunk in np.split(centres, range(256, len(centres), 256)):
        for distances in euclidean_distances(chunk, points, squared=True):
            near = np.argpartition(distances, reach - 1)[:reach]
            yield rows[near[np.argsort(distances[near], kind="stable")]]
