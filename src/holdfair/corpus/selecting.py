"""A selection from start to end: check the request, count, fit, score, choose and write."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from numbers import Integral, Real
from os import PathLike
from os.path import isdir
from pathlib import Path
from typing import Any

import numpy as np

from holdfair.core.errors import HoldfairError, counted, suggestion
from holdfair.core.files import atomic, outputs
from holdfair.core.fingerprint import fingerprint
from holdfair.corpus.census import Census, Counting
from holdfair.corpus.choosing import Candidates, matched, shares_of
from holdfair.corpus.fields import Fields
from holdfair.corpus.overlap import EvaluationSet
from holdfair.corpus.reading import Corpus, is_known, unchanging
from holdfair.corpus.result import DROPS, Selection, summarise
from holdfair.corpus.scoring import COUNTING, FEWEST_ROWS, fit_scoring, learner_named
from holdfair.corpus.store import Store, engine_named, store_for
from holdfair.corpus.texts import BYTES_A_TOKEN, load_tokenizer
from holdfair.corpus.writing import check_output, write_rows
from holdfair.io.targets import RULES, Target
from holdfair.model.encoders.hub import pinned

_REPAIRS = "auto", "none"
_PREFERENCE = (
    "In the groups that the holdout has, its texts differ from the corpus's sound ones. "
    "There, texts like the holdout's are favoured."
)
_NO_PREFERENCE = (
    "The holdout shows no preference among sound texts, so they are drawn at random. It "
    f"takes at least {FEWEST_ROWS} rows of one group to show any."
)


def select_text(
    train: Any,
    holdout: Any,
    *,
    text: str = "text",
    prompt: str | None = None,
    group: str | Sequence[str] = (),
    keep: float | None = None,
    keep_rows: int | None = None,
    keep_tokens: int | None = None,
    tokenizer: str | PathLike[str] | None = None,
    subset: Any = None,
    exclude: Any = None,
    junk: str | Sequence[str] = (),
    examples: bool = True,
    scorer: str | PathLike[str] = "ngram",
    repair: str = "auto",
    target: Target = "auto",
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    engine: str = "local",
    workers: int | None = None,
    ray_address: str | None = None,
) -> Selection:
    """Choose rows of a corpus for a language model to train on, as `holdfair select` does.

    Give one of `keep`, `keep_rows` and `keep_tokens`, or else a `subset` to audit.

    Args:
        train: The corpus: a file, a folder or a pattern of JSON or Parquet, or a data
            frame, a Hugging Face data set, or a list of records or of texts.
        holdout: Trusted text, in any of the same forms.
        text: The field of the text, the response or the chat's messages.
        prompt: The field of the prompt that `text` responds to.
        group: The fields of groups, such as `meta.language`. By default, clusters are the groups.
        keep: The share of the rows to keep.
        keep_rows: The number of rows to keep.
        keep_tokens: The most tokens to keep.
        tokenizer: The name or folder of a model whose tokenizer counts the tokens.
        subset: Rows that another tool chose, to report on in place of choosing any.
        exclude: An evaluation set, or a list of files of several. Rows that overlap it are dropped.
        junk: Reasons for which rows may be dropped in bulk without failing the check.
        examples: Whether the result quotes some rows.
        scorer: `"ngram"`, `"dsir"`, or the name or folder of a causal language model.
        repair: `"auto"` filters junk and keeps each group's share. `"none"` runs the scorer as
            it was published.
        target: The share that each group should have of what is kept.
        seed: Fixes the draw.
        out: A Parquet or JSON Lines file for the kept rows.
        engine: `"local"` or `"ray"`.
        workers: The number of processes. By default, there is one for each core.
        ray_address: The Ray cluster to join.

    Returns:
        The selection. Its `kept` has the kept rows' positions, and its `verdict` says whether a
        group is starved or junk is kept.

    Examples:
        >>> import holdfair as hf
        >>> texts = ["The ferry is late.", "Rain is due.", "Il pleut.", "Le bac part."]
        >>> corpus = {"text": texts, "language": ["en", "en", "fr", "fr"]}
        >>> selection = hf.select_text(corpus, ["The bus is late."], group="language", keep=0.5)
        >>> [(group.group, group.kept_rows) for group in selection.groups]
        [('en', 1), ('fr', 1)]
    """
    groups = (group,) if isinstance(group, str) else tuple(dict.fromkeys(group or ()))
    budget = keep, keep_rows, keep_tokens
    models = str(tokenizer) if tokenizer else None, str(scorer) if subset is None else None
    reasons = (junk,) if isinstance(junk, str) else tuple(junk)
    fields = Fields(text, prompt, groups)
    request = Request(fields, *budget, *models, repair, target, seed, reasons, examples)
    _require_whole("--workers", workers, least=1)
    corpora = [Corpus.open(train, "the corpus", text), Corpus.open(holdout, "the holdout", text)]
    if subset is not None:
        corpora.append(Corpus.open(subset, "the subset", text))
    excluded = [Corpus.open(each, "the evaluation set", text) for each in _sources(exclude)]
    inputs = corpora + excluded
    if out:
        check_output(Path(out), inputs)
    is_stored = all(corpus.paths for corpus in inputs)
    key = request.key(" ".join(corpus.key() for corpus in inputs)) if is_stored else None
    with (
        outputs(Path(out) if out else None),
        engine_named(engine, workers, ray_address, request.is_neural) as chosen,
        store_for(key, chosen) as store,
        unchanging(inputs) as require_unchanged,
    ):
        selection = _selected(request, store, excluded, *corpora)
        if out:
            # The scratch file has a fixed name, so a rerun replaces one that a kill left.
            with atomic(Path(out), key and f"unfinished-{key}") as scratch:
                write_rows(corpora[0], selection.kept, scratch)
                require_unchanged()
    return selection


@dataclass(frozen=True)
class Request:
    """The options, checked before any row is read. An audit has no `scorer` and no budget."""

    fields: Fields
    keep: float | None
    keep_rows: int | None
    keep_tokens: int | None
    tokenizer: str | None
    scorer: str | None
    repair: str
    target: Target
    seed: int
    junk: tuple[str, ...]
    examples: bool

    def __post_init__(self) -> None:
        self._check_budget()
        _require_whole("--seed", self.seed, least=0)
        if self.repair not in _REPAIRS:
            advice = suggestion(self.repair, _REPAIRS)
            raise HoldfairError(f"A selection has no repair {self.repair!r}. {advice}")
        for reason in set(self.junk) - set(DROPS):
            raise HoldfairError(f"No row is dropped for {reason!r}. {suggestion(reason, DROPS)}")
        if not (self.fields.groups or (isinstance(self.target, str) and self.target in RULES)):
            raise HoldfairError("A target that names groups needs their field. Give --group.")

    @property
    def repairs(self) -> bool:
        return self.scorer is not None and self.repair == "auto"

    @property
    def is_neural(self) -> bool:
        return self.scorer not in (None, *COUNTING)

    @property
    def tokenizer_name(self) -> str | None:
        return self.tokenizer or (self.scorer if self.is_neural else None)

    def budget(self, corpus_rows: int) -> int:
        of_share = max(round((self.keep or 0) * corpus_rows), 1)
        return int(self.keep_rows or self.keep_tokens or of_share)

    def key(self, of_inputs: str) -> str:
        """A fingerprint of what the scores depend on, which is not the budget or the target."""
        names = filter(None, [self.scorer if self.is_neural else None, self.tokenizer])
        models = [(name, pinned(name, weights=False).key) for name in names]
        versions = version("holdfair"), np.__version__
        return fingerprint(
            of_inputs, vars(self.fields), self.scorer, models, self.repair, int(self.seed), versions
        )

    def settings(self) -> dict[str, Any]:
        return {
            "group": list(self.fields.groups),
            "scorer": self.scorer,
            "repair": self.scorer and self.repair,
            "unit": "tokens" if self.keep_tokens else "rows",
            "tokenizer": self.tokenizer_name,
            "seed": int(self.seed),
            "junk": list(self.junk),
            "examples": self.examples,
        }

    def _check_budget(self) -> None:
        numbers = {"--keep-rows": self.keep_rows, "--keep-tokens": self.keep_tokens}
        given = [
            flag for flag, value in ({"--keep": self.keep} | numbers).items() if value is not None
        ]
        if self.scorer is None and given:
            raise HoldfairError(f"--subset audits rows that were chosen already. Drop {given[0]}.")
        if self.scorer is not None and len(given) != 1:
            raise HoldfairError(
                "Say how much to keep with one of --keep, --keep-rows and --keep-tokens."
            )
        if self.keep is not None and not (isinstance(self.keep, Real) and 0 < self.keep <= 1):
            raise HoldfairError(
                f"--keep is a share above 0 and at most 1, not {self.keep}. For a number, use "
                "--keep-rows or --keep-tokens."
            )
        for flag, number in numbers.items():
            _require_whole(flag, number, least=1)


def _sources(given: Any) -> Sequence[Any]:
    """A list of paths is several sources. Any other list holds the rows of one source."""
    if isinstance(given, list | tuple):
        names = [each for each in given if isinstance(each, str)]
        # `Path.is_dir` would raise on a text that is too long for a path.
        is_named = any(is_known(Path(name)) or isdir(name) for name in names)  # noqa: PTH112
        if is_named or all(isinstance(each, PathLike) for each in given):
            return given
    return [] if given is None else [given]


def _selected(
    request: Request,
    store: Store,
    excluded: Sequence[Corpus],
    train: Corpus,
    holdout: Corpus,
    subset: Corpus | None = None,
) -> Selection:
    fields, tokenizer = request.fields, request.tokenizer_name
    learner = learner_named(request.scorer, request.seed) if request.scorer else None
    counting = Counting(fields, load_tokenizer(tokenizer) if tokenizer else None)
    evaluation = EvaluationSet.fit(excluded) if excluded else None

    def census_of(corpus: Corpus, title: str) -> Census:
        return Census.of(corpus, fields, store.through(title, counting, corpus, fields.names))

    trusted = census_of(holdout, "Counting the holdout")
    given = subset and census_of(subset, "Counting the subset")
    census = census_of(train, "Counting")
    census.require(fields.names)
    if fields.groups:  # a faulty target is refused before the long pass
        sizes = np.bincount(census.groups).astype(float)
        shares_of(request.target, census.attributes, sizes, 0 * sizes)
    scoring, trusted_rows = fit_scoring(census, trusted, learner, request.repairs, request.seed)
    scoring = replace(scoring, excluded=evaluation)
    scored = store.through("Scoring", scoring, train, fields.names, len(census.parts.paths))

    candidates = Candidates.of(
        census, scored, scoring.quality_filter.cluster_names, bool(request.keep_tokens)
    )
    shares = candidates.target_shares(request.target, trusted_rows)
    budget, rng = request.budget(len(census)), np.random.default_rng([request.seed, 1])
    notes = list(_on_the_holdout(census, trusted))
    if evaluation and evaluation.unmatchable:
        rows = counted(evaluation.unmatchable, "row")
        notes.append(f"The evaluation set has {rows} too short or too alike to be looked for.")
    if given:
        kept, strays = matched(census, given)
        if strays:
            notes.append(f"Nothing in the corpus matches {counted(strays, 'row')} of the subset.")
    else:
        if scoring.published:
            kept = candidates.as_published(scoring.published.is_log_weight, budget, rng)
        else:
            kept = candidates.repaired(shares, budget, rng)
            notes.append(_PREFERENCE if scoring.preference else _NO_PREFERENCE)
        notes += _on_the_budget(request, budget, candidates.spent(kept).sum())
    if not kept.any():
        raise HoldfairError(f"A budget of {budget:,} pays for no whole row. Give a larger one.")
    return summarise(candidates, kept, shares, trusted_rows, notes, request.settings(), rng)


def _on_the_holdout(census: Census, trusted: Census) -> Iterator[str]:
    if empty := int((~trusted.has_text).sum()):
        yield f"The holdout has {counted(empty, 'row')} without text."
    if not trusted.present.issuperset(census.fields.groups):
        yield "The holdout names no groups, so each row counts for the group that it is most like."
    digests = trusted.parts.column("digest")[trusted.has_text]
    if shared := sum(int(np.isin(each, digests).sum()) for each in census.parts.each("digest")):
        yield f"The corpus shares {counted(shared, 'row')} with the holdout."


def _on_the_budget(request: Request, amount: int, spent: float) -> Iterator[str]:
    in_tokens = request.keep_tokens is not None
    if spent < (0.99 * amount if in_tokens else amount):
        budget = counted(amount, "token" if in_tokens else "row")
        yield f"The budget is {budget}, and only {spent:,.0f} could be kept."
    if in_tokens and not request.tokenizer_name:
        yield f"A token is taken to be {BYTES_A_TOKEN} bytes. For a true count, give --tokenizer."


def _require_whole(flag: str, value: object, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise HoldfairError(f"{flag} must be a whole number, {least} or more, not {value!r}.")
