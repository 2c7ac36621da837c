"""Each set: where it is published, which of its files are needed, and what it becomes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.data import corpora, images, noise, sources, tables

GITHUB, UCI = "https://github.com", "https://archive.ics.uci.edu/dataset"


@dataclass(frozen=True)
class Set:
    """`convert` takes the paths of `files`. It gives a table or bytes, or for a folder, a
    dictionary of them by file name. `measured` is the `checksum` of the copy behind the results.
    """

    becomes: str
    origin: str
    files: list[str]
    convert: Callable
    measured: str | None = None


@dataclass(frozen=True)
class ByHand:
    becomes: str
    origin: str
    columns: str


def checksum(made):
    """Of the cells, since a Parquet file's bytes depend on the library that wrote it."""
    if isinstance(made, dict):
        made = " ".join(f"{name} {checksum(made[name])}" for name in sorted(made)).encode()
    elif not isinstance(made, bytes):
        made = made.to_csv(index=False, lineterminator="\n").encode()
    return hashlib.sha256(made).hexdigest()[:12]


SETS = {
    "adult": Set("adult", f"{UCI}/2", ["adult.data", "adult.test"], tables.copied, "d9c7e63961b1"),
    "bank": Set("bank", f"{UCI}/222", ["bank-full.csv"], tables.copied, "1ee803f141c4"),
    "readmission": Set(
        "more/readmission.parquet",
        f"{UCI}/296",
        ["diabetic_data.csv"],
        tables.readmission,
        "0bc125359e24",
    ),
    "hatecheck": Set(
        "hatecheck",
        f"{GITHUB}/paul-rottger/hatecheck-data at d843022",
        ["test_suite_cases.csv"],
        tables.copied,
        "6f6cb336bfbd",
    ),
    "cifar100": Set(
        "cifar100",
        "https://www.cs.toronto.edu/~kriz/cifar.html",
        ["cifar-100-binary.tar.gz"],
        images.cifar100,
    ),
    "fairface32": Set(
        "fairface32",
        f"{GITHUB}/joojs/fairface",
        [
            "fairface-img-margin025-trainval.zip",
            "fairface_label_train.csv",
            "fairface_label_val.csv",
        ],
        images.fairface32,
    ),
    "cifar100n": ByHand(
        "cifar100n/labels.parquet",
        f"{GITHUB}/UCSC-REAL/cifar-10-100n",
        "clean_coarse, noisy_coarse and noisy_fine",
    ),
    "noisyag": Set(
        "noisyag",
        f"{GITHUB}/hhf-hd/NoisyAG-News at ec6fcb7",
        ["dataset/samples10000valMed.csv", "dataset/samplesTest.csv"],
        noise.noisyag,
        "80b6fa40235c",
    ),
    "trec": Set(
        "trec",
        f"{GITHUB}/yueyu1030/COSINE at 0dd5015",
        [f"data/trec/{part}_data.json" for part in ("train", "dev", "test")],
        noise.trec,
        "7158ef30721b",
    ),
    "hausa": Set(
        "hausa",
        f"{GITHUB}/uds-lsv/transfer-distant-transformer-african",
        [
            f"data/hausa_newsclass/{part}.tsv"
            for part in ("train_clean", "train_clean_noisy_labels", "dev", "test")
        ],
        noise.hausa,
        "c33e0c32806d",
    ),
    "afrisenti": Set(
        "afrisenti",
        f"{GITHUB}/afrisenti-semeval/afrisent-semeval-2023",
        [f"data_with_annotators_labels/{name}_individual_labels.csv" for name in noise.LANGUAGES],
        noise.afrisenti,
        "1aa6872b3687",
    ),
    "media_bias_llm": Set(
        "sources/media_bias_llm.parquet",
        f"{GITHUB}/Media-Bias-Group/llm-annotations-annomatic at d6298d3",
        ["annomatic-benchmark/zero-shot/all_runs_with_errors.csv"],
        sources.media_bias_llm,
        "79163e4e8a82",
    ),
    "media_bias_crowd": ByHand(
        "sources/media_bias_crowd.parquet",
        f"{GITHUB}/Media-Bias-Group/"
        "Neural-Media-Bias-Detection-Using-Distant-Supervision-With-BABE at 74a96b5",
        "text, clean, leaning, by_crowd01 to by_crowd12, and media_bias_llm's by_ columns",
    ),
    "xstest_refusal": Set(
        "sources/xstest_refusal.parquet",
        f"{GITHUB}/paul-rottger/exaggerated-safety at d7bb5bd",
        [
            f"evaluation/automated_evaluation_labels/xstest_v2_completions_{model}_{judge}.csv"
            for model in sources.CHAT_MODELS
            for judge in ("gpteval", "streval")
        ],
        sources.xstest_refusal,
        "75160af7a6c2",
    ),
    "politeness": Set(
        "sources/politeness.parquet",
        f"{GITHUB}/kristinagligoric/cdi-tutorial at 1bcf3e0",
        ["data/politeness_dataset.csv"],
        sources.politeness,
        "be1b348a1d5b",
    ),
    "movie_crowd": ByHand(
        "sources/movie_crowd.parquet",
        "http://fprodrigues.com/mturk-datasets.tar.gz",
        "text, clean, split, and by_worker001 to by_worker203",
    ),
    "trec_rules": Set(
        "sources/trec_rules.parquet",
        f"{GITHUB}/awasthiabhijeet/Learning-From-Rules",
        [f"data/TREC/{part}.txt" for part in ("rule", "train", "valid", "test")],
        sources.trec_rules,
        "6f3b0890253a",
    ),
    "masakhanews": Set(
        "masakhanews",
        f"{GITHUB}/masakhane-io/masakhane-news",
        [
            f"data/{language}/{part}.tsv"
            for language in corpora.NEWS_LANGUAGES.split()
            for part in ("dev", "test")
        ],
        corpora.masakhanews,
        "136a2bd6a017",
    ),
    "masc": Set(
        "masc",
        f"{GITHUB}/nltk/nltk_data/tree/gh-pages/packages/corpora",
        ["masc_tagged.zip"],
        corpora.masc,
        "cd81d60677c1",
    ),
    "gsm8k": Set(
        "more/gsm8k.parquet",
        f"{GITHUB}/openai/grade-school-math at 056bb10",
        ["grade_school_math/data/test.jsonl"],
        corpora.gsm8k,
        "0e9aff6abe3e",
    ),
    "compas": Set(
        "more/compas.csv",
        f"{GITHUB}/propublica/compas-analysis",
        ["compas-scores-two-years.csv"],
        corpora.compas,
        "88ace040b792",
    ),
    "students": ByHand(
        "more/students.parquet",
        f"{GITHUB}/calathea21/benchmark_data_analysis at a4c41dd",
        "sex, studytime, freetime, romantic, Walc, goout, Parents_edu, absences, reason, "
        "clean and noisy",
    ),
}
