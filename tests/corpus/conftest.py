import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from holdfair.corpus import reading

ALPHABETS = {
    "eng": ("bcdfghklmnprstw", "aeiou"),
    "hau": ("ɓɗƙsyzwjm", "aau"),
    "rus": ("бвгджзклмнпрст", "аеиоуя"),
    "zho": ("".join(map(chr, range(0x4E00, 0x4E60))), "".join(map(chr, range(0x5E00, 0x5E60)))),
}


class Language:
    """Made-up words that follow each other by a grammar. `zho` is written without spaces."""

    def __init__(self, name, topic=0):
        rng = np.random.default_rng([list(ALPHABETS).index(name), 0])
        consonants, vowels = map(list, ALPHABETS[name])
        syllables = [rng.choice(consonants) + rng.choice(vowels) for _ in range(60)]
        words = ["".join(rng.choice(syllables, rng.integers(1, 4))) for _ in range(300)]
        self.words = np.array(words[:200] if topic == 0 else words[:170] + words[270:])
        self.followers = rng.integers(200, size=(200, 25))
        self.between = "" if name == "zho" else " "

    def text(self, rng, words=70):
        path = [rng.integers(200)]
        for turn in rng.integers(25, size=words):
            path.append(self.followers[path[-1], turn])
        return self.between.join(self.words[path])


JUNK = {
    "letters": lambda text, rng: "".join(rng.permutation(list(text))),
    "phrase": lambda text, rng: f"{text[:30]} " * 12,
    "hex": lambda text, rng: rng.bytes(150).hex(" ", 6),
}


@pytest.fixture(scope="session")
def make_rows():
    def make(sizes, junk=0.0, seed=0, topic=0):
        rng, rows = np.random.default_rng(seed), []
        for name, size in sizes.items():
            language = Language(name, topic)
            for number in range(size):
                text, kind = language.text(rng), ""
                if number < size * (junk.get(name, 0) if isinstance(junk, dict) else junk):
                    kind = list(JUNK)[number % len(JUNK)]
                    text = JUNK[kind](text, rng)
                rows.append({"text": text, "lang": name, "junk": kind})
        return [rows[place] | {"id": at} for at, place in enumerate(rng.permutation(len(rows)))]

    return make


@pytest.fixture(scope="session")
def rows(make_rows):
    return make_rows({"eng": 160, "hau": 80, "rus": 80, "zho": 80}, junk=0.25)


@pytest.fixture(scope="session")
def trusted(make_rows):
    return make_rows({"eng": 60}, seed=1)


@pytest.fixture(scope="session")
def write_lines():
    def write(path, records):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        content = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()
        Path(path).write_bytes(gzip.compress(content) if str(path).endswith(".gz") else content)
        return path

    return write


@pytest.fixture
def select(cli, rows, trusted, write_lines, tmp_path, monkeypatch):
    """Run the command in a folder that has train.jsonl and holdout.jsonl. Later flags win."""
    monkeypatch.chdir(tmp_path)
    write_lines("train.jsonl", rows)
    write_lines("holdout.jsonl", trusted)

    def run(*flags, status=0, budget=("--keep", 0.5)):
        usual = [("--train", "train.jsonl"), ("--holdout", "holdout.jsonl"), budget]
        given = {str(word).partition("=")[0] for word in flags}
        words = [word for flag in usual if given.isdisjoint(flag[:1]) for word in flag]
        return cli("select", *words, *flags, status=status)

    return run


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 50_000)
