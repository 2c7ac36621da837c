"""Languages and styles, found by clustering texts' character n-grams."""

import numpy as np

from holdfair.corpus.characters import ORDER, Characters, batched, gathered
from holdfair.corpus.texts import Floats, Ints, Texts

FEWEST_ROWS = 6
_BITS = 10
_MOST_ROWS, _MOST_CENTRES, _ROWS_A_CENTRE = 12_000, 48, 25
_ROUNDS, _MISFITS = 8, 0.02
_ALIKE = 0.93  # two clusters merge at this cosine similarity or above


def profiles(characters: Characters) -> Floats:
    """Hashed counts of pairs and triples of characters, as unit vectors."""
    size = len(characters) << _BITS
    spans = np.diff([0, *characters.ends[:-1] + 1, len(characters.codes)])
    firsts = np.repeat(np.arange(0, size, 1 << _BITS), spans)
    counts = np.zeros(size, np.float32)
    is_own = np.ones(len(firsts), np.float32)
    is_own[characters.starts[:, None] - np.arange(1, ORDER)] = is_own[1 - ORDER :] = 0
    for grams in characters.grams[1:3]:
        np.add.at(counts, firsts + (grams >> np.uint32(32 - _BITS)), is_own)
    roots = np.sqrt(counts).reshape(len(characters), -1)
    return _unit(roots - roots.mean(axis=1, keepdims=True))


def profiles_of(texts: Texts) -> Floats:
    found = np.zeros((len(texts), 1 << _BITS), np.float32)
    for _, rows, characters in batched(texts):
        found[rows] = profiles(characters)
    return found


def nearest(points: Floats, centres: Floats) -> Ints:
    return (points @ centres.T).argmax(axis=1)


def nearest_to(texts: Texts, centres: Floats) -> Ints:
    return gathered(texts, lambda _, __, each: {"": nearest(profiles(each), centres)})[""]


def centres_of(points: Floats, members: Ints, size: int) -> Floats:
    sums = np.zeros((size, points.shape[1]), np.float32)
    for member in np.unique(members):
        sums[member] = points[members == member].sum(axis=0)
    return _unit(sums)


def find_centres(texts: Texts, rng: np.random.Generator) -> Floats:
    """The clusters' centres, largest first. `texts` must be in random order."""
    points = profiles_of(texts.take(np.arange(min(len(texts), _MOST_ROWS))))
    if len(points) < 2 * FEWEST_ROWS:
        return centres_of(points, np.zeros(len(points), np.int64), 1)
    centres = _k_means(points, len(points) // _ROWS_A_CENTRE, rng)
    # k-means spends its centres on the large languages, so what fits worst gets a second turn.
    fits = (points @ centres.T).max(axis=1)
    misfits = points[np.argsort(fits)[: max(int(_MISFITS * len(points)), 2 * FEWEST_ROWS)]]
    centres = np.vstack([centres, _k_means(misfits, len(misfits) // (2 * FEWEST_ROWS), rng)])
    members = _merged(points, nearest(points, centres))
    sizes = np.bincount(members)
    large = np.argsort(-sizes, kind="stable")[: max((sizes >= FEWEST_ROWS).sum(), 1)]
    return centres_of(points, members, len(sizes))[large]


def _k_means(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Spherical k-means, with the starts of k-means++. scikit-learn has only the Euclidean."""
    starts, distances = [], np.full(len(points), 2.0)
    for _ in range(min(max(count, 2), _MOST_CENTRES)):
        weights = distances.clip(min=1e-6) ** 2
        starts.append(points[rng.choice(len(points), p=weights / weights.sum())])
        distances = np.minimum(distances, 1 - points @ starts[-1])
    centres = np.array(starts)
    for _ in range(_ROUNDS):
        centres = centres_of(points, nearest(points, centres), len(centres))
    return centres


def _merged(points: Floats, members: Ints) -> Ints:
    """Join the two closest clusters, for as long as they differ by little more than by chance."""
    members = np.unique(members, return_inverse=True)[1]
    sizes = np.bincount(members).astype(float)
    sums = np.array([points[members == each].sum(axis=0) for each in range(len(sizes))], float)
    while True:
        products = sums @ sums.T
        # Leaving out each row's product with itself takes the noise out of a small cluster's norm.
        norms = np.sqrt(np.maximum(np.diag(products) - sizes, 1e-9))
        cosines = np.triu(products / np.outer(norms, norms), 1) * np.outer(sizes > 1, sizes > 1)
        kept, gone = np.unravel_index(cosines.argmax(), cosines.shape)
        if cosines[kept, gone] < _ALIKE:
            return members
        members[members == gone] = kept
        for totals in sums, sizes:
            totals[kept], totals[gone] = totals[kept] + totals[gone], 0


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
