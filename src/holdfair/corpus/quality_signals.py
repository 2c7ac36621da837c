"""Quality signals that mean the same in every language, and the limits on them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from holdfair.corpus.characters import (
    SPACE,
    Characters,
    Hashes,
    counts_by_fold,
    looked_up,
    mixed,
    of_other_folds,
    paired,
)
from holdfair.corpus.texts import Arrays, Floats, Ints, Mask, Texts

_COMMON = 3  # a shingle is boilerplate if this many other sampled rows have it
_LOG_STEPS = 16  # log counts are stored in a byte, in sixteenths
_ODD_LOSS, _ODD_SPREADS = np.log(1.3), 3  # a doubted loss exceeds both margins
_SHORT = 200  # characters; in a shorter text, chance moves the loss more than the topic does
_ORDER_NOISE, _ORDER_SPREAD = 0.75, 0.06  # deviations: of one trial, and among good texts
_CONVINCING = 2  # a log likelihood ratio
_CAUTION = 10  # a 10% chance of being shuffled divides a row's weight by e
_MARGINS = {"symbols": 0.15, "repeats": 0.2, "boilerplate": 0.25}
_LETTER_ORDER = 0.2  # alphabets reach 0.6 or more, and random letters 0
_NO_LETTERS = 0.8  # the share of symbols from which letter order shows nothing
_SYMBOL_ORDER = 0.45  # code and maths reach 0.6 or more, and stray symbols 0.25
_LOOSE, _RIGID = 0.15, 0.8  # word order: about 0.5 in code and maths, 0.9 in logs and markup
_MOJIBAKE = 0.05  # of characters in U+0080 to U+00BF, where UTF-8 read as Latin-1 puts its bytes
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class SignalModel:
    """Counts from a sample. Each fold's table is counted on the other folds' texts."""

    letters: NDArray[np.uint8]  # log counts of pairs and triples of characters
    words: NDArray[np.uint8]  # log counts of neighbouring words
    is_common: NDArray[np.bool_]  # of shingles

    @classmethod
    def fit(cls, texts: Texts) -> Self:
        def neighbours(characters: Characters) -> list[Hashes]:
            return [paired(left[:-1], right[1:]) for left, right in _word_pairs(characters)[1]]

        letters = _logged(counts_by_fold(texts, lambda each: each.grams[1:3]))
        words = _logged(counts_by_fold(texts, neighbours))
        counts = of_other_folds(counts_by_fold(texts, lambda each: [_distinct_shingles(each)[1]]))
        # Shingles that share a slot add to each other's counts.
        return cls(letters, words, counts >= _COMMON + np.floor(4 * counts.mean()))

    def of(self, characters: Characters, fold: int) -> Arrays:
        """Each signal's value, and under its name and `_n`, the number of trials behind it."""
        size = len(characters)
        printed = characters.sums(characters.codes != SPACE)
        shingles = np.bincount(characters.shingles[0], minlength=size)
        rows, keys = _distinct_shingles(characters)
        distinct = np.bincount(rows, minlength=size)
        common = np.bincount(rows, looked_up(self.is_common[fold], keys), size)
        gains = _order_gains(characters, self.letters[fold])
        codes = characters.codes
        is_symbol = ~characters.is_letter() & (codes != SPACE)
        totals = {
            "symbols": (characters.sums(is_symbol), printed),
            "mojibake": (characters.sums((codes >= 0x80) & (codes < 0xC0)), printed),
            "repeats": (shingles - distinct, shingles),
            "boilerplate": (common, distinct),
            "letter_order": _order(characters, gains),
            "symbol_order": _order(characters, gains * np.roll(is_symbol, 1)),
            "word_order": _word_order(characters, self.words[fold]),
        }
        signals = {name: total / np.maximum(trials, 1) for name, (total, trials) in totals.items()}
        return signals | {f"{name}_n": trials for name, (_, trials) in totals.items()}


def pooled(signals: Arrays, members: Ints, size: int) -> Arrays:
    """The signals of each set of rows, as if it were one text."""
    together = {}
    for name in (name for name in signals if f"{name}_n" in signals):
        trials = together[f"{name}_n"] = np.bincount(members, signals[f"{name}_n"], size)
        totals = np.bincount(members, signals[name] * signals[f"{name}_n"], size)
        together[name] = totals / (trials + 1e-9)
    return together


def _logged(counts: Floats) -> NDArray[np.uint8]:
    logs = np.log1p(of_other_folds(counts), out=counts)
    logs *= _LOG_STEPS
    return logs.clip(max=255, out=logs).astype(np.uint8)


def _distinct_shingles(characters: Characters) -> tuple[Ints, Hashes]:
    rows, keys = characters.shingles
    both = np.sort(rows << 32 | keys)
    both = both[np.diff(both, prepend=-1) != 0]
    return both >> 32, both.astype(np.uint32)


def _order_gains(characters: Characters, log_counts: NDArray[np.uint8]) -> Floats:
    """How much more familiar each pair and triple is than with its first two letters swapped."""
    single, double, triple, _ = characters.grams
    swapped = paired(single, np.roll(single, 1))
    gains = looked_up(log_counts, double).astype(np.float32)
    gains -= looked_up(log_counts, swapped)
    gains += looked_up(log_counts, triple)
    gains -= looked_up(log_counts, paired(np.roll(swapped, 1), single))
    return gains


def _order(characters: Characters, gains: Floats) -> tuple[Floats, Floats]:
    return _effect(*(characters.sums(each, skip=2) for each in (gains, gains**2, gains != 0)))


def _word_order(characters: Characters, log_counts: NDArray[np.uint8]) -> tuple[Floats, Floats]:
    """How much more familiar each two neighbouring words are than the other way round."""
    rows, pairs = _word_pairs(characters)
    gains = np.zeros(max(len(rows) - 1, 0), np.float32)
    for left, right in pairs:
        gains += looked_up(log_counts, paired(left[:-1], right[1:]))
        gains -= looked_up(log_counts, paired(left[1:], right[:-1]))
    gains *= rows[1:] == rows[:-1]
    parts = gains, gains**2, gains != 0
    return _effect(*(np.bincount(rows[1:], each, len(characters)) for each in parts))


def _effect(total: Any, squares: Any, trials: Any) -> tuple[Floats, Floats]:
    """Gains in units of their own size. If order is random, their mean is 0 +- 1 / sqrt(trials)."""
    return total * np.sqrt(trials / np.maximum(squares, 1)), trials


def _word_pairs(characters: Characters) -> tuple[Ints, list[tuple[Hashes, Hashes]]]:
    """Each word's row, and ways to see it as the left and the right one of two neighbours."""
    edges = np.flatnonzero(np.diff(characters.codes != SPACE)) + 1
    starts, ends = edges[::2], edges[1::2]
    single, double, triple, _ = characters.grams
    whole = mixed(np.add.reduceat(mixed(double), edges, dtype=np.uint32)[::2])
    head, tail = triple[starts + 1], triple[ends]
    pairs = [
        (whole, whole),
        (whole, head),
        (tail, whole),
        (tail, head),
        (double[ends], single[starts]),
    ]
    return characters.rows_at(starts), pairs


class Norm(NamedTuple):
    """A cell's usual n-gram loss and word order. Each is a number, or one for each row."""

    log_loss: Any
    spread: Any
    word_order: Any  # the mean among unshuffled texts
    shuffled: Any  # the share of texts whose words are in random order

    @classmethod
    def fit(cls, signals: Arrays) -> Self:
        logs = np.log(signals["loss"])
        centre = np.median(logs)
        # Junk lies above the median, so only the side below it measures the spread.
        spread = -np.quantile((logs - centre) * _precision(signals), 0.16)
        order, shuffled = np.quantile(signals["word_order"], 0.75), 0.1
        for _ in range(20):  # EM, with ten good texts as the prior
            chances = _chances(_evidence(signals, order), shuffled)
            shuffled = (chances.sum() + 0.1) / (len(chances) + 10)
            weights = (1 - chances) * signals["word_order_n"] + 1e-9
            order = np.average(signals["word_order"], weights=weights)
        return cls(centre, spread, order, shuffled)

    def doubts(self, signals: Arrays) -> Arrays:
        """Each signal as a multiple of its limit, so that a row fails from 1."""
        excess = (np.log(signals["loss"]) - self.log_loss) * _precision(signals)
        evidence = _evidence(signals, self.word_order)
        return {
            "spelling": excess / np.maximum(_ODD_LOSS, _ODD_SPREADS * self.spread),
            "word_order": np.minimum(2 * _chances(evidence, self.shuffled), evidence / _CONVINCING),
        }

    def log_weights(self, signals: Arrays) -> Floats:
        """Lower for a text that may be shuffled, but is too short for that to be shown."""
        return -_CAUTION * _chances(_evidence(signals, self.word_order), self.shuffled)


def _precision(signals: Arrays) -> Floats:
    return np.sqrt(signals["length"] / (signals["length"] + _SHORT))


def _evidence(signals: Arrays, order: Floats | np.floating) -> Floats:
    """The log likelihood ratio of words in random order, against words in the usual order."""
    noise = _ORDER_NOISE**2 / np.maximum(signals["word_order_n"], 1e-3)
    usual, value = noise + _ORDER_SPREAD**2, signals["word_order"].clip(0, np.maximum(order, 0))
    return ((value - order.clip(min=0)) ** 2 / usual - value**2 / noise) / 2


def _chances(evidence: Floats, prior: Floats | float) -> Floats:
    return 1 / (1 + (1 - prior) / prior * np.exp(-evidence.clip(-50, 50)))


class Limits(NamedTuple):
    """Upper limits on three signals, and a lower one on letter order. They may be arrays."""

    symbols: Any
    repeats: Any
    boilerplate: Any
    letter_order: Any

    @classmethod
    def fit(cls, trusted: Arrays, groups: Ints) -> Self:
        """Whatever is usual in any one of the holdout's groups is allowed everywhere."""
        names, counts = np.unique(groups, return_counts=True)
        parts = [groups == name for name in names[counts >= _FEWEST_ROWS]]
        parts.append(np.ones(len(groups), bool))
        order = min(np.quantile(_at_most(trusted, "letter_order")[part], 0.1) for part in parts)
        limits = cls(0, 0, 0, min(_LETTER_ORDER, float(order) / 2))
        for part in parts:
            limits = limits.widened({name: values[part] for name, values in trusted.items()})
        return limits

    def widened(self, signals: Arrays) -> Self:
        """Limits that also allow what is usual in these texts, as headers are in mail."""
        most = {
            name: max(
                getattr(self, name), margin + float(np.quantile(_at_least(signals, name), 0.9))
            )
            for name, margin in _MARGINS.items()
        }
        return self._replace(**most)

    def doubts(self, signals: Arrays) -> Arrays:
        """Each signal as a multiple of its limit, so that a row fails from 1."""
        doubts = {name: _at_least(signals, name) / getattr(self, name) for name in _MARGINS}
        doubts["symbols"] = np.minimum(doubts["symbols"], _unlike_notation(signals))
        shortfall = self.letter_order - _at_most(signals, "letter_order")
        has_letters = signals["symbols"] < _NO_LETTERS
        return doubts | {"letter_order": has_letters * (1 + 2 * shortfall / _LETTER_ORDER)}

    def allow(self, signals: Arrays) -> Mask:
        return np.max(list(self.doubts(signals).values()), axis=0) < 1


def _unlike_notation(signals: Arrays) -> Floats:
    """Under 1 where the symbols are notation, as in code and maths, so that any number may pass.

    Such symbols come in a usual order. So do the words, though not as rigidly as in a template.
    Both must hold beyond chance, since a few lucky rows would found a cluster and widen its limit.
    """
    excesses = [
        _SYMBOL_ORDER - signals["symbol_order"],
        _LOOSE - _at_least(signals, "word_order"),
        signals["word_order"] + 1 / np.sqrt(signals["word_order_n"] + 1) - _RIGID,
        signals["mojibake"] - _MOJIBAKE,
    ]
    return 1 + np.max(excesses, axis=0)


def _at_least(signals: Arrays, name: str) -> Floats:
    """The signal less two standard errors, so that a short text does not fail by chance."""
    return (signals[name] - 1 / np.sqrt(signals[f"{name}_n"] + 1)).clip(min=0)


def _at_most(signals: Arrays, name: str) -> Floats:
    return signals[name] + 2 / np.sqrt(signals[f"{name}_n"] + 1)
