"""A selection from start to end: count, learn, judge, choose and write."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from holdfair.core.errors import HoldfairError
from holdfair.core.files import atomic
from holdfair.corpus import tally
from holdfair.corpus.census import Census, Counting
from holdfair.corpus.choosing import Judged, matched, shares_of
from holdfair.corpus.judging import fit_scoring
from holdfair.corpus.records import Corpus, unchanging
from holdfair.corpus.records.fields import Fields
from holdfair.corpus.records.writing import check_output, write_rows
from holdfair.corpus.request import Request, require_whole
from holdfair.corpus.result import Selection
from holdfair.corpus.scorers import learner_named
from holdfair.corpus.store import Store, engine_named, store_for
from holdfair.corpus.texts import load_tokenizer
from holdfair.io.targets import Target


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

    `train`, `holdout` and `subset` are each a file, a folder or a pattern of JSON Lines or
    Parquet; or else a data frame, a Hugging Face data set, or a list of records or of texts. Give
    one of `keep`, `keep_rows` and `keep_tokens`, or else the `subset` that another tool chose, to
    audit it. The result's `kept` has the kept rows' positions, and `out` gets the rows themselves.
    """
    groups = (group,) if isinstance(group, str) else tuple(dict.fromkeys(group or ()))
    budget = keep, keep_rows, keep_tokens
    models = str(tokenizer) if tokenizer else None, str(scorer) if subset is None else None
    request = Request(Fields(text, prompt, groups), *budget, *models, repair, target, seed)
    require_whole("--workers", workers, least=1)
    corpora = [Corpus.open(train, "the corpus", text), Corpus.open(holdout, "the holdout", text)]
    if subset is not None:
        corpora.append(Corpus.open(subset, "the subset", text))
    if out:
        check_output(Path(out), corpora)
    is_stored = all(corpus.paths for corpus in corpora)
    key = request.key(" ".join(corpus.key() for corpus in corpora)) if is_stored else None
    with (
        engine_named(engine, workers, ray_address, request.is_neural) as chosen,
        store_for(key, chosen) as store,
        unchanging(corpora) as require_unchanged,
    ):
        selection = _selected(request, store, *corpora)
        if out:
            # Under a name of its own, so that a rerun writes over what a kill left.
            with atomic(Path(out), key and f"unfinished-{key}") as scratch:
                write_rows(corpora[0], selection.kept, scratch)
                require_unchanged()
    return selection


def _selected(
    request: Request, store: Store, train: Corpus, holdout: Corpus, subset: Corpus | None = None
) -> Selection:
    fields, tokenizer = request.fields, request.tokenizer_name
    learner = learner_named(request.scorer, request.seed) if request.scorer else None
    counting = Counting(fields, load_tokenizer(tokenizer) if tokenizer else None)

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
    scored = store.through("Scoring", scoring, train, fields.names, len(census.parts.paths))

    judged = Judged.of(census, scored, len(scoring.screen.centres), bool(request.keep_tokens))
    shares = judged.target_shares(request.target, trusted_rows)
    budget, rng = request.budget(len(census)), np.random.default_rng([request.seed, 1])
    said = list(tally.on_the_holdout(census, trusted))
    if given:
        kept, strays = matched(census, given)
        said += tally.on_the_subset(strays)
    else:
        if scoring.published:
            kept = judged.as_published(scoring.published.is_log_weight, budget, rng)
        else:
            kept = judged.repaired(shares, budget, rng)
            said.append(tally.on_the_preference(scoring.preference is not None))
        said += tally.on_the_budget(request, budget, judged.spent(kept).sum())
    if not kept.any():
        raise HoldfairError(f"A budget of {budget:,} pays for no whole row. Give a larger one.")
    return Selection(
        np.flatnonzero(kept),
        tuple(tally.kept_groups(judged, kept, shares, trusted_rows)),
        len(census),
        int((~census.has_text).sum()),
        tuple(said),
        tally.doubted(judged, kept),
        tuple(tally.examples(judged, kept, shares, rng)),
        request.settings(),
    )
