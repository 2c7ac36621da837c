"""Each scorer against an independent version of its method."""

import json
import subprocess
import sys
from collections import Counter
from math import log2
from pathlib import Path

import numpy as np
import pytest
import torch
from data_selection import HashedNgramDSIR
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertConfig,
    BertForMaskedLM,
    BertModel,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
)

import holdfair as hf
from holdfair.corpus.characters import Characters
from holdfair.corpus.fields import Fields
from holdfair.corpus.reading import Lines
from holdfair.corpus.scorers import language_model
from holdfair.corpus.scorers.dsir import fit_dsir
from holdfair.corpus.scorers.ngram import NgramModel
from holdfair.corpus.texts import Texts

AWKWARD = ["Don't—stop... a_b x² İ ọ̀rọ̀ नमस्ते 😀😀 12.5%", " \tlead\r\nand trail ", "!", "ΣΑΣ\u00a0a"]
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</s>{% endfor %}"


def texts_of(rows):
    return Texts.of(row["text"] for row in rows)


def test_dsir_gives_the_packages_weights(rows, trusted, write_lines, tmp_path):
    rows = rows[:100] + [{"text": text} for text in AWKWARD]
    files = ([str(write_lines(tmp_path / f"{len(each)}.jsonl", each))] for each in (rows, trusted))
    package = HashedNgramDSIR(*files, cache_dir=tmp_path, num_proc=1)
    package.fit_importance_estimator("all")
    package.compute_importance_weights()
    weights, words = fit_dsir(texts_of(trusted), texts_of(rows)).weights_and_words(texts_of(rows))
    np.testing.assert_allclose(weights, np.load(tmp_path / "log_importance_weights/0.npy"))
    np.testing.assert_array_equal(words, np.load(tmp_path / "perexample_metadata/0.npy"))


def test_dsir_takes_rows_of_under_100_words_last(rows, trusted):
    long = [{"text": f"{row['text']} {row['text']}"} for row in rows if row["lang"] == "rus"][:20]
    kept = hf.select_text(trusted + long, trusted, keep_rows=10, scorer="dsir", repair="none").kept
    assert kept.min() >= len(trusted)


def test_the_ngram_loss_is_that_of_plain_counting():
    taught, read = "   the cat sat on the mat   ", "   the rat sat"
    counts = Counter(taught[at : at + n] for n in range(1, 5) for at in range(len(taught) - n + 1))
    counts.update({"  ": 1, "   ": 2, "    ": 3})  # the batch's two ends meet
    bits = 0
    for end in range(4, len(read) + 1):
        chance = (counts[read[end - 1]] + 1) / (len(taught.strip()) + 4096)
        for gram in (read[end - n : end] for n in (2, 3, 4)):
            chance = (counts[gram] + 8 * chance) / (counts[gram[:-1]] + 8)
        bits -= log2(chance)
    model = NgramModel.fit(Texts.of([taught.strip()]), cross_fit=False)
    (loss,) = model.losses(Characters(Texts.of([read.strip()]), np.array([0])), 0)
    assert loss == pytest.approx(bits / len(read.strip()), rel=1e-5)


def test_no_text_is_scored_by_counts_that_it_went_into():
    texts = Texts.of(["an unheard-of sentence"] * 50)
    ((fold, rows),) = texts.batches()
    losses = NgramModel.fit(texts, cross_fit=True).losses(Characters(texts, rows), fold)
    assert losses.min() > 12


def test_the_default_scorer_imports_no_torch(select):
    script = (
        "import sys; from holdfair.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "assert not {'torch', 'transformers', 'huggingface_hub'} & set(sys.modules)"
    )
    flags = ["--train=train.jsonl", "--holdout=holdout.jsonl", "--keep=0.5", "--out=kept.parquet"]
    subprocess.run([sys.executable, "-c", script, "select", *flags], check=True)


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """Untrained, with a token for each byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    inner = Tokenizer(models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    folder = tmp_path_factory.mktemp("model")
    PreTrainedTokenizerFast(tokenizer_object=inner, chat_template=TEMPLATE).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"n_positions": 96, "n_embd": 16, "n_layer": 1, "n_head": 1}
    config = GPT2Config(vocab_size=256, bos_token_id=0, eos_token_id=0, **sizes)
    GPT2LMHeadModel(config).save_pretrained(folder)
    return str(folder)


def test_a_language_model_scores_responses_alone_under_its_template(tiny_model):
    tokenizer, model = language_model.load(tiny_model)
    turns = [
        ("user", "say assistant"),
        ("assistant", "assistant"),
        ("user", "?"),
        ("assistant", "é"),
    ]
    chat = [{"role": role, "content": content} for role, content in turns]
    late = [{"role": "user", "content": "x" * 500}, {"role": "assistant", "content": "ok"}]
    rows = language_model.labelled(tokenizer, model, Texts.of(["", "", "hi"], [chat, late, None]))
    assert rows[0][0] == tokenizer(tokenizer.apply_chat_template(chat, tokenize=False))["input_ids"]
    for (ids, labels), response in zip(rows, ["assistanté", "ok", "hi"], strict=True):
        assert [label for label in labels if label >= 0] == tokenizer(response)["input_ids"]
        assert len(ids) <= 96
    own = [model(torch.tensor([ids]), labels=torch.tensor([labels])).loss for ids, labels in rows]
    torch.testing.assert_close(language_model.losses(model, rows), torch.stack(own))


def test_a_language_model_harms_as_published_and_not_when_repaired(rows, trusted, tiny_model):
    def kept_rows(**options):
        selection = hf.select_text(
            rows, trusted, keep=0.25, group="lang", scorer=tiny_model, **options
        )
        return selection.to_frame().set_index("group")["kept_rows"]

    assert kept_rows(repair="none")[["rus", "zho"]].sum() == 0
    assert kept_rows().tolist() == [40, 20, 20, 20]


def test_a_tokenizer_counts_the_budget(rows, trusted, tiny_model):
    kept = hf.select_text(rows, trusted, keep_tokens=20_000, tokenizer=tiny_model).kept
    sizes = np.array([len(row["text"].encode()) for row in rows])
    cheapest_left = min(sizes[row["id"]] for row in rows if not (row["junk"] or row["id"] in kept))
    assert 0 <= 20_000 - sizes[kept].sum() < cheapest_left


def test_a_folder_without_a_safe_model_is_refused(select):
    Path("model").mkdir()
    Path("model/pytorch_model.bin").write_bytes(b"a pickle")
    assert "Pickled weights can run code" in select("--scorer=model", status=2).stderr
    Path("model/model.safetensors").write_bytes(b"cut short")
    assert "'ngram', 'dsir' or a causal" in select("--scorer=model", status=2).stderr


def test_a_model_that_reads_both_ways_is_refused(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = BertConfig(vocab_size=9, num_hidden_layers=1, **sizes)
    for kind in BertModel, BertForMaskedLM:  # without a head, and with one
        kind(config).save_pretrained(tmp_path / kind.__name__)
        with pytest.raises(hf.HoldfairError, match="not trained to predict the next token"):
            language_model.load(str(tmp_path / kind.__name__))


def test_tool_calls_and_thoughts_are_rendered_by_the_template(tiny_model):
    tokenizer, model = language_model.load(tiny_model)
    tokenizer.chat_template = (
        "{% for m in messages %}<{{ m.role[0] }}>"
        "{{ m.content if loop.last else m.content.split('</think>')[-1] }}"
        "{% for c in m.tool_calls %}{{ c.function.name }}({{ c.function.arguments.n }}){% endfor %}"
        ";{% endfor %}"
    )
    call = {"function": {"name": "root", "arguments": '{"n": 49}'}}
    messages = [
        {"role": "user", "content": "?"},
        {"role": "assistant", "content": "<think>hidden</think>Wait ", "tool_calls": [call]},
        {"role": "tool", "content": [{"type": "text", "text": "7"}]},
        {"role": "assistant", "content": "<think>so</think>Seven"},
    ]
    block = Lines("a chat", {}, 1, json.dumps({"text": messages}).encode())
    texts, _, _ = Fields("text", None, ()).read(block)
    ((ids, labels),) = language_model.labelled(tokenizer, model, texts)
    assert ids == tokenizer("<u>?;<a>Wait root(49);<t>7;<a><think>so</think>Seven;")["input_ids"]
    scored = tokenizer("Wait root(49<think>so</think>Seven")["input_ids"]
    assert [label for label in labels if label >= 0] == scored
