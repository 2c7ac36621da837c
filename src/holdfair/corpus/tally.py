"""What a selection did to each group, and what a reader of those counts should also know."""

from collections.abc import Iterator

import numpy as np

from holdfair.core.errors import counted
from holdfair.corpus import choosing
from holdfair.corpus.census import Census
from holdfair.corpus.choosing import SOUND, Judged
from holdfair.corpus.preference import FEWEST_ROWS
from holdfair.corpus.quality_filter import REASONS
from holdfair.corpus.request import Request
from holdfair.corpus.result import Example, KeptGroup
from holdfair.corpus.texts import BYTES_A_TOKEN, Floats, Mask, well_formed
from holdfair.metrics.wording import shortened

_EXAMPLES, _EXAMPLE_CHARACTERS, _MOST_GROUPS_SHOWN = 2, 160, 60


def on_the_holdout(census: Census, trusted: Census) -> Iterator[str]:
    if empty := int((~trusted.has_text).sum()):
        yield f"The holdout has {counted(empty, 'row')} without text."
    if not trusted.present.issuperset(census.fields.groups):
        yield "The holdout names no groups, so each row counts for the group that it is most like."
    digests = trusted.parts.column("digest")[trusted.has_text]
    if shared := sum(int(np.isin(each, digests).sum()) for each in census.parts.each("digest")):
        yield f"The corpus shares {counted(shared, 'row')} with the holdout."


def on_the_preference(has_one: bool) -> str:
    if has_one:
        return (
            "In the groups that the holdout has, its texts differ from the corpus's sound ones. "
            "There, texts like the holdout's are favoured."
        )
    return (
        "The holdout shows no preference among sound texts, so they are drawn at random. It "
        f"takes at least {FEWEST_ROWS} rows of one group to show any."
    )


def on_the_budget(request: Request, amount: int, spent: float) -> Iterator[str]:
    in_tokens = request.keep_tokens is not None
    if spent < (0.99 * amount if in_tokens else amount):
        budget = counted(amount, "token" if in_tokens else "row")
        yield f"The budget is {budget}, and only {spent:,.0f} could be kept."
    if in_tokens and not request.tokenizer_name:
        yield f"A token is taken to be {BYTES_A_TOKEN} bytes. For a true count, give --tokenizer."


def on_the_subset(strays: int) -> Iterator[str]:
    if strays:
        yield f"Nothing in the corpus matches {counted(strays, 'row')} of the subset."


def kept_groups(judged: Judged, kept: Mask, shares: Floats, trusted: Floats) -> list[KeptGroup]:
    has_text, is_sound = judged.census.has_text, judged.is_sound
    ones, tokens = np.ones(len(kept), np.int8), judged.census.parts.column("tokens")
    counted = {
        "rows": (ones, has_text),
        "sound_rows": (ones, is_sound),
        "kept_rows": (ones, kept),
        "kept_sound_rows": (ones, kept & is_sound),
        "tokens": (tokens, has_text),
        "kept_tokens": (tokens, kept),
    }
    counts = {
        name: choosing.totals(judged.groups, *each, len(shares)) for name, each in counted.items()
    }
    spent = judged.spent(kept)
    return [
        KeptGroup(
            group=name,
            holdout_rows=round(trusted[code]),
            kept_share=float(spent[code] / spent.sum()),
            target_share=float(shares[code]),
            **{key: int(values[code]) for key, values in counts.items()},
        )
        for code, name in enumerate(judged.attributes.index)
        if counts["rows"][code]
    ]


def doubted(judged: Judged, kept: Mask) -> dict[str, dict[str, int]]:
    is_for = {
        name: (judged.reasons == at) & judged.census.has_text for at, name in enumerate(REASONS)
    }
    return {
        name: {"rows": int(rows.sum()), "kept_rows": int((rows & kept).sum())}
        for name, rows in is_for.items()
    }


def examples(judged: Judged, kept: Mask, shares: Floats, rng: np.random.Generator) -> list[Example]:
    """Kept and dropped rows of the largest and the most starved groups, and rows for each doubt."""
    spent, has_text = judged.spent(kept), judged.census.has_text
    starved = np.argsort(spent / np.maximum(shares, 1e-12), kind="stable")
    shown = {*starved[: _MOST_GROUPS_SHOWN // 2], *np.argsort(-shares)[: _MOST_GROUPS_SHOWN // 2]}
    is_usual = judged.is_sound if not judged.census.fields.groups else has_text

    def drawn(rows: np.ndarray) -> list[int]:
        return rng.choice(rows, min(len(rows), _EXAMPLES), replace=False).tolist()

    chosen: set[int] = set()
    for group, rows in choosing.members(judged.groups):
        if group in shown:
            chosen.update(drawn(rows[kept[rows]]), drawn(rows[~kept[rows] & is_usual[rows]]))
    for reason in range(len(REASONS)):
        chosen.update(drawn(np.flatnonzero((judged.reasons == reason) & has_text)))
    rows = np.array(sorted(chosen), np.int64)
    texts = judged.census.texts(rows, 10 * _EXAMPLE_CHARACTERS).bodies
    return [
        Example(
            row=row,
            group=judged.attributes.index[judged.groups[row]],
            kept=bool(kept[row]),
            doubt=None if judged.reasons[row] == SOUND else REASONS[judged.reasons[row]],
            text=shortened(well_formed(text), _EXAMPLE_CHARACTERS),
        )
        for row, text in zip(rows.tolist(), texts, strict=True)
    ]
