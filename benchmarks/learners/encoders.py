"""Text encoders' features against sentence-transformers', as the lowest cosine over real texts.

python -m benchmarks.learners.encoders DATA_FOLDER
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sentence_transformers import SentenceTransformer

from benchmarks.tables import publish
from holdfair.core.settings import Settings
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.model.encoders.features import embedded
from holdfair.model.encoding import Encoding

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def texts_in(data):
    """Short ones, and news articles, most of which pass every model's limit."""
    short = pd.read_csv(data / "hatecheck/test_suite_cases.csv")["test_case"]
    long = pd.read_parquet(data / "masakhanews/all.parquet")["text"]
    return [*short.sample(100, random_state=0), *long.sample(20, random_state=0)]


def changed(name, folder, file, **settings):
    SentenceTransformer(name).save(folder, create_model_card=False)
    path = Path(folder, file)
    path.write_text(json.dumps(json.loads(path.read_bytes()) | settings), encoding="utf-8")
    return folder


def lowest_cosine(encoder, texts):
    rows = as_rows(pd.DataFrame({"text": texts}), "train", layout=Layout(text="text"))
    split = Encoding.fit(rows, None, (), Settings(encoder=encoder)).apply(rows)
    theirs = SentenceTransformer(encoder).encode(texts, normalize_embeddings=True)
    return float(np.sum(embedded(split, encoder).inputs() * theirs, axis=1).min())


if __name__ == "__main__":
    texts = texts_in(Path(sys.argv[1]))
    with TemporaryDirectory() as scratch:
        prompt = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
        encoders = {name: name for name in (MINILM, E5, MULTILINGUAL)} | {
            "MiniLM, set to CLS pooling": changed(
                MINILM, f"{scratch}/cls", "1_Pooling/config.json", pooling_mode="cls"
            ),
            "e5, with a default prompt": changed(
                E5, f"{scratch}/prompt", "config_sentence_transformers.json", **prompt
            ),
        }
        rows = [(title, f"{lowest_cosine(each, texts):.6f}") for title, each in encoders.items()]
    publish("encoders", pd.DataFrame(rows, columns=["encoder", "lowest cosine"]))
