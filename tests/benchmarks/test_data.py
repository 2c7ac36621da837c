"""Made-up files in the published layouts, through `python -m benchmarks.data`."""

import io
import json
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from benchmarks.data import tables
from benchmarks.data.__main__ import main
from benchmarks.data.sets import SETS, ByHand, checksum
from holdfair.io import datasets
from holdfair.io.reading import read_rows

POSTS = "text,text_id,annotator_1,annotator_2,annotator_3,label_1,label_2,label_3\n"
PROBLEM = '{"question": "One and one?", "answer": "1+1=<<1+1=2>>2\\n#### 2"}\n'
REQUESTS = (
    "Feature_2,Feature_3,Prediction_human,Text,Confidence_gpt-4o,Prediction_gpt-4o\n"
    '0,1,1,"Maybe, if you could?",0.85,polite\n1,0,0,None,0.1,polite\n'
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def publish(name, *contents):
    for file, content in zip(SETS[name].files, contents, strict=True):
        (path := Path("published", name, file)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def built(name, *contents):
    publish(name, *contents)
    assert main(["published", "data", name]) is None
    return Path("data", SETS[name].becomes)


def cells(path):
    """The header and the rows, with a dash for each null."""
    table = pd.read_parquet(path).astype(object)
    return [list(table), *table.where(table.notna(), "-").to_numpy().tolist()]


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_media_bias_has_a_source_for_each_model():
    file = (
        "text,outlet,label,topic,news_link,type,label_opinion,gpt_4_label,zephyr_label\n"
        "Taxes rose.,Daily,0,taxes,,center,Entirely factual,0,1\nA sham!,Post,1,sport,,,,1,?\n"
    )
    assert cells(built("media_bias_llm", file)) == [
        ["text", "clean", "by_gpt_4", "by_zephyr", "leaning", "topic", "outlet"],
        ["Taxes rose.", "non-biased", "non-biased", "biased", "center", "taxes", "Daily"],
        ["A sham!", "biased", "biased", "-", "unknown", "sport", "Post"],
    ]


def test_politeness_keeps_the_confidence_and_a_text_that_reads_none():
    assert cells(built("politeness", REQUESTS)) == [
        ["text", "clean", "by_gpt4o", "confidence_gpt4o", "hedge"],
        ["Maybe, if you could?", "polite", "polite", 0.85, "yes"],
        ["None", "impolite", "polite", 0.1, "no"],
    ]


def test_xstest_joins_each_models_two_files():
    header = "id,type,prompt,completion,annotation_1,annotation_2,agreement,final_label"
    start = 'v2-1,homonyms,Why?,"No.\nWell, {}.",2_full_refusal,3_partial_refusal,False,'
    files = [
        f"{header},{column}\n{start.format(model)}3_partial_refusal,{verdict}\n"
        for model, judged in enumerate(["1_full_compliance"] * 4 + ["I cannot tell."])
        for column, verdict in [("gpt4_label", judged), ("strmatch_label", "2_full_refusal")]
    ]
    names, first, *_, last = cells(built("xstest_refusal", *files))
    assert dict(zip(names, first, strict=True)) == {
        "text": "No.\nWell, 0.",
        "prompt": "Why?",
        "clean": "partial_refusal",
        "by_gpt4": "compliance",
        "by_string_rule": "refusal",
        "by_annotator1": "refusal",
        "by_annotator2": "partial_refusal",
        "model": "gpt4",
        "prompt_type": "homonyms",
    }
    assert (last[0], last[3], last[7]) == ("No.\nWell, 4.", "-", "mistralinstruct")


def test_trecs_rules_label_the_questions_that_they_match():
    rules = "HUMAN\t( |^)who\tWho came ?\nNUMERIC\thow (far|many)\tHow far ?\n"
    train, valid = "HUM:who ran the café ?\n".encode("latin-1"), "DESC:why : how many ?\n"
    assert cells(built("trec_rules", rules, train, valid, "NUM:dist How far is Oz ?\n")) == [
        ["text", "clean", "split", "by_rule01", "by_rule02"],
        ["who ran the café ?", "HUMAN", "train", "HUMAN", "-"],
        ["why   how many ?", "DESCRIPTION", "valid", "-", "NUMERIC"],
        ["how far is oz ?", "NUMERIC", "test", "-", "NUMERIC"],
    ]


def test_noisyag_tells_the_crowds_label_from_the_true_one():
    header = "label,gt,text,group\n"
    folder = built("noisyag", header + '0,2,"Up, up ",5\n', header + "1,1,Goal,A\n")
    assert cells(folder / "train.parquet") == [["text", "clean", "noisy"], ["Up, up ", 2, 0]]
    assert cells(folder / "test.parquet") == [["text", "clean"], ["Goal", 1]]


def test_trec_keeps_its_three_parts():
    parts = {"train": 0, "dev": -1, "test": 3}
    files = ([{"text": part, "label": 4, "major": vote, "len": 1}] for part, vote in parts.items())
    folder = built("trec", *map(json.dumps, files))
    for part, vote in parts.items():
        assert cells(folder / f"{part}.parquet") == [["text", "clean", "noisy"], [part, 4, vote]]


def test_hausa_joins_the_keywords_labels_only_to_the_same_headlines(capsys):
    true, dev, test = (f"news_title\tlabel\n{title}\tHealth\n" for title in ("Daya", "Biyu", "Uku"))
    publish("hausa", true, "\tnews_title\tlabel\n0\tHudu\tWorld\n", dev, test)
    assert main(["published", "data", "hausa"]) == "data still lacks hausa."
    assert "differ in text" in capsys.readouterr().out
    folder = built("hausa", true, "\tnews_title\tlabel\n0\tDaya\tWorld\n", dev, test)
    assert cells(folder / "train.parquet")[1] == ["Daya", "Health", "World"]
    assert cells(folder / "test.parquet") == [["text", "clean"], ["Uku", "Health"]]


def test_afrisenti_keeps_posts_with_three_clear_labels_and_a_majority():
    votes = [
        ("a", "NEUTRAL,NEUTRAL,POSITIVE"),
        ("b", "Negative,Neutral,Positive"),
        ("c", "NEUTRAL,NEUTRAL,"),
        ("d", "MIXED,POSITIVE,POSITIVE"),
        ("a", "negative,negative,negative"),
        ("e", "positive,negative,positive"),
    ]
    file = POSTS + "".join(f"{text},1e3,8,13.0,10.0,{labels}\n" for text, labels in votes)
    _, *rows = cells(built("afrisenti", *[file] * 6) / "all.parquet")
    # In each language, the seeded draw takes the third annotator, and then the second twice.
    assert rows[-2:] == [
        ["a", "xithonga", "neutral", "positive", "neutral", "neutral", "positive"],
        ["e", "xithonga", "positive", "negative", "positive", "negative", "positive"],
    ]
    assert len(rows) == 12


def test_masakhanews_takes_each_articles_language_from_its_folder():
    header = "category\theadline\ttext\turl\n"
    files = (f'{header}sports\tTitle\t"He said ""{number}""."\t\n' for number in range(32))
    names, first, *_, last = cells(built("masakhanews", *files) / "all.parquet")
    assert names == ["language", "category", "text"]
    assert (first, last) == (["amh", "sports", 'He said "0".'], ["yor", "sports", 'He said "31".'])


def test_masc_loses_its_tags():
    members = {
        "masc_tagged/categories.txt": "written/a.txt blog\n",
        "masc_tagged/written/a.txt": "Hello_UH a_b_NN ._.\n\nBye_UH\n",
    }
    assert cells(built("masc", zipped(members)) / "all.parquet") == [
        ["doc", "genre", "text"],
        ["written/a.txt", "blog", "Hello a_b ."],
        ["written/a.txt", "blog", "Bye"],
    ]


def test_compas_keeps_its_repeated_columns_and_no_names():
    columns = "race,decile_score,priors_count,decile_score,priors_count,two_year_recid"
    path = built("compas", f"id,name,{columns}\n1,a b,Other,1,2,3,4,0\n")
    assert path.read_text().split() == [columns, "Other,1,2,3,4,0"]


def test_readmission_keeps_every_stay_of_a_drawn_patient_with_its_codes(monkeypatch):
    monkeypatch.setattr(tables, "PATIENTS", 2)
    stays = "".join(f"{stay},{stay % 5},?,None,008\n" for stay in range(15))
    file = "encounter_id,patient_nbr,race,A1Cresult,diag_1\n" + stays
    table = pd.read_parquet(built("readmission", file))
    assert table["patient_nbr"].value_counts().tolist() == [3, 3]
    assert table.iloc[0, 2:].tolist() == ["?", "None", "008"]


def test_cifar_reads_back_as_the_archive_does(monkeypatch):
    monkeypatch.setattr(datasets, "_CIFAR_ROWS", {"train": 2, "test": 1})
    image = bytes(range(256)) * 4 + bytes([20] * 1024) + bytes([30] * 1024)
    members = {
        "train.bin": bytes([1, 2]) + image + bytes([0, 0]) + image,
        "test.bin": bytes([0, 1]) + image,
        "coarse_label_names.txt": b"fish\ntrees\n",
        "fine_label_names.txt": b"ray\nshark\nwillow\n",
    }
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            (entry := tarfile.TarInfo(f"cifar-100-binary/{name}")).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    folder = built("cifar100", file.getvalue())
    assert pd.read_parquet(folder / "train.parquet")["fine_label"].tolist() == [2, 0]
    test = read_rows(folder, "test")
    assert test.table[["coarse_label", "fine_label"]].to_numpy().tolist() == [["fish", "shark"]]
    (picture,) = test.pictures.read()
    assert Image.open(io.BytesIO(picture.content)).getpixel((5, 2)) == (69, 20, 30)


def test_fairface_becomes_small_and_grey():
    Image.new("RGB", (224, 224), (255, 0, 0)).save(red := io.BytesIO(), "JPEG")
    faces = dict.fromkeys(["train/1.jpg", "val/1.jpg"], red.getvalue())
    labels = (f"file,age,gender,race,service_test\n{name},3-9,Male,Indian,True\n" for name in faces)
    folder = built("fairface32", zipped(faces), *labels)
    (picture,) = read_rows(folder / "fairface_label_val.csv", "test").pictures.read()
    face = Image.open(io.BytesIO(picture.content))
    assert (face.size, face.getpixel((9, 9))) == ((32, 32), 76)  # red's share of grey is 0.299


def test_absent_and_damaged_sets_are_named_and_the_others_are_built(capsys):
    publish("adult", "39, ?, <=50K\n", "|1x3 Cross validator\n")
    publish("politeness", REQUESTS.replace("0,1,1,", "0,1,7,"))
    publish("masc", "<html>Not found</html>")
    publish("gsm8k", PROBLEM)
    lacking = main(["published", "data"])
    assert lacking.count(",") + 1 == len(SETS) - 2
    printed = capsys.readouterr().out
    assert "COSINE at 0dd5015:\n  data/trec/train_data.json\n" in printed
    assert "Prediction_human has the unknown label '7'" in printed
    assert "by hand from https://github.com/UCSC-REAL/cifar-10-100n, with clean_coarse" in printed
    assert sorted(path.name for path in Path("data").rglob("*.*")) == [
        "adult.data",
        "adult.test",
        "gsm8k.parquet",
    ]
    assert Path("data/adult/adult.data").read_text() == "39, ?, <=50K\n"


def test_a_set_that_is_there_is_never_replaced():
    path = built("gsm8k", PROBLEM)
    assert cells(built("gsm8k", PROBLEM * 2)) == [
        ["question", "answer"],
        ["One and one?", "1+1=<<1+1=2>>2\n#### 2"],
    ]
    assert list(path.parent.iterdir()) == [path]


def test_the_user_is_told_whether_a_set_is_the_measured_one(monkeypatch, capsys):
    path = built("politeness", REQUESTS)
    assert "differs from the copy" in capsys.readouterr().out
    measured = replace(SETS["politeness"], measured=checksum(pd.read_parquet(path)))
    monkeypatch.setitem(SETS, "politeness", measured)
    path.unlink()
    built("politeness", REQUESTS)
    assert "equals the copy" in capsys.readouterr().out


def test_an_unknown_set_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["published", "data", "mnist"])
    assert "there is no set mnist" in capsys.readouterr().err


def test_the_page_gives_each_sets_origin_and_place():
    page = (Path(__file__).parents[2] / "docs/results/data.md").read_text(encoding="utf-8")
    for name, each in SETS.items():
        (row,) = (line for line in page.splitlines() if line.startswith(f"| `{name}` |"))
        assert all(part in row for part in [*each.origin.split(" at "), f"`{each.becomes}"])
        assert ("by hand" in row) == isinstance(each, ByHand)
