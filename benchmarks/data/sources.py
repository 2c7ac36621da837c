"""Sets with a trusted label `clean`, and a column `by_NAME` for each source of labels."""

import re

import pandas as pd

from benchmarks.data.cells import named, read_table, require_same_rows

CHAT_MODELS = "gpt4", "llama2new", "llama2orig", "mistralguard", "mistralinstruct"
_BIAS = {"0": "non-biased", "1": "biased"}
_POLITENESS = {"0": "impolite", "1": "polite"}
_REFUSALS = {
    "1_full_compliance": "compliance",
    "2_full_refusal": "refusal",
    "3_partial_refusal": "partial_refusal",
}
_QUESTIONS = {
    "ABBR": "ABBREVIATION",
    "DESC": "DESCRIPTION",
    "ENTY": "ENTITY",
    "HUM": "HUMAN",
    "LOC": "LOCATION",
    "NUM": "NUMERIC",
}


def media_bias_llm(file):
    """A model's answer that is neither class counts as no label."""
    rows = read_table(file)
    models = rows.filter(regex="_label$")
    return pd.DataFrame(
        {
            "text": rows["text"],
            "clean": named(rows["label"], _BIAS),
            **{f"by_{name.removesuffix('_label')}": models[name].map(_BIAS) for name in models},
            "leaning": rows["type"].replace("", "unknown"),
            "topic": rows["topic"],
            "outlet": rows["outlet"],
        }
    )


def politeness(file):
    rows = read_table(file)
    return pd.DataFrame(
        {
            "text": rows["Text"],
            "clean": named(rows["Prediction_human"], _POLITENESS),
            "by_gpt4o": rows["Prediction_gpt-4o"],
            "confidence_gpt4o": rows["Confidence_gpt-4o"].astype(float),
            "hedge": named(rows["Feature_3"], {"0": "no", "1": "yes"}),
        }
    )


def xstest_refusal(*files):
    """Each chat model has a file with GPT-4's verdicts, and then one with the string rule's."""
    return pd.concat(map(_answers, CHAT_MODELS, files[::2], files[1::2]), ignore_index=True)


def _answers(model, judged, matched):
    rows, matched = read_table(judged), read_table(matched)
    require_same_rows(rows["id"], matched["id"])
    return pd.DataFrame(
        {
            "text": rows["completion"],
            "prompt": rows["prompt"],
            "clean": named(rows["final_label"], _REFUSALS),
            "by_gpt4": rows["gpt4_label"].map(_REFUSALS),  # the judge sometimes names no class
            "by_string_rule": named(matched["strmatch_label"], _REFUSALS),
            "by_annotator1": named(rows["annotation_1"], _REFUSALS),
            "by_annotator2": named(rows["annotation_2"], _REFUSALS),
            "model": model,
            "prompt_type": rows["type"],
        }
    )


def trec_rules(rules, *files):
    """A rule is a class, a regular expression and an example. It labels the texts it matches."""
    rows = pd.DataFrame(
        [(*_question(line, file.stem), file.stem) for file in files for line in _lines(file)],
        columns=["text", "clean", "split"],
    )
    rows["clean"] = named(rows["clean"], _QUESTIONS)
    for number, line in enumerate(_lines(rules), 1):
        label, pattern, _ = line.split("\t")
        rows[f"by_rule{number:02}"] = [
            label if re.search(pattern, text) else None for text in rows["text"]
        ]
    return rows


def _lines(file):
    return [line.strip() for line in file.read_text("latin-1").split("\n") if line.strip()]


def _question(line, split):
    """The text that the rules' authors matched. Only a test line has a fine class, `NUM:dist`."""
    label, _, rest = line.partition(":")
    text = " ".join(rest.split()[1:]) if split == "test" else rest.replace(":", " ")
    return text.lower().strip(), label
