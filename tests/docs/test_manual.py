"""Each page is followed as a reader would follow it, on tiny data and for a few steps.

Every code block runs, and output that a page shows is compared. The exceptions are commands in
the results and the reference that are marked as needing a GPU or the reader's own data. Those, and
the commands within sentences, must parse.
"""

import io
import json
import re
import shlex
import subprocess
import tomllib
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import holdfair
from holdfair.cli import main
from holdfair.study import recipe

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
MARK = re.compile(r"# needs (a GPU|your own data)$")
COMMAND = re.compile(r"(holdfair|python|make|pytest|torchrun) ")
FLAGS = {
    flag
    for command in main.commands.values()
    for each in command.params
    for flag in each.opts + each.secondary_opts
}

FEW_STEPS = ["--steps=2"]
TINY_UNET = ["--steps=2", "--width=8", "--samples=20", "--sampling-steps=1", "--attribute-steps=2"]
TINY_STUDY = [
    "seeds=[0]",
    "settings={steps=2, reference_steps=2}",
    "experiments.digits.audited_seeds=0",
]


def tokens_of(text):
    return MarkdownIt().enable("table").parse(text)


def dry_run(*arguments):
    """What `make` would do, once everything is installed."""
    installed = ["--assume-old=.venv/.installed", "--assume-old=.venv/.installed-dev"]
    words = ["make", "--dry-run", "--no-print-directory", *installed, *arguments]
    return subprocess.run(words, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def parse(words):
    match words:
        case ["holdfair", "--help"]:
            pass
        case ["holdfair", name, *rest]:
            command = main.commands[name]
            # A sentence may leave out what is required, so this stops short of `make_context`.
            given, extra, _ = command.make_parser(click.Context(command)).parse_args(rest)
            assert not extra
            if name == "study" and isinstance(given["recipe"], str) and given["recipe"] != "RECIPE":
                with chdir(ROOT):
                    recipe.load_recipe(given["recipe"], given.get("overrides", ()))
        case ["torchrun", *rest]:
            parse(rest[rest.index("-m") + 1 :])
        case ["python", "-m", module, *rest]:
            stem = module.replace(".", "/")
            parse(["python", stem + ("/__main__.py" if (ROOT / stem).is_dir() else ".py"), *rest])
        case ["python", script, *rest]:
            source = (ROOT / script).read_text()
            assert all(f'"{word}"' in source for word in rest if word.startswith("--"))
        case ["pytest", path, *_]:
            assert (ROOT / path).exists()
        case ["make", *rest]:
            dry_run(*rest)
        case _:
            raise AssertionError(f"Cannot check {shlex.join(words)}")


def require_printed(shown, printed):
    """Each line was printed, with about those numbers. Other versions of a library move them."""
    printed, number = " ".join(printed.split()), r"(\d[\d,]*(?:\.\d+)?)"
    for line in filter(None, shown.splitlines()):
        words = re.split(number, " ".join(line.split()))
        found = re.search(number.join(map(re.escape, words[::2])), printed)
        assert found, f"Nothing printed {line!r}"
        ours, theirs = (
            [float(n.replace(",", "")) for n in s] for s in (words[1::2], found.groups())
        )
        assert ours == pytest.approx(theirs, rel=0.15, abs=2), line


class Reader:
    """Runs blocks in the working folder. Python blocks share `names`."""

    def __init__(self, cli, names):
        self.cli, self.names, self.printed = cli, names, io.StringIO()

    def follow(self, text):
        tokens = tokens_of(text)
        for place, block in enumerate(tokens):
            if block.type not in ("fence", "code_block"):
                continue
            if file := re.match(r"# (\w+\.(py|toml))\n", block.content):
                Path(file[1]).write_text(block.content)
            match block.info:
                case "sh":
                    for line in block.content.replace("\\\n", "").splitlines():
                        if words := shlex.split(line, comments=True):
                            (parse if MARK.search(line) else self.run)(words)
                case "powershell":  # of which only holdfair's own commands can be checked here
                    for line in re.findall(r"\\(holdfair .*)", block.content):
                        parse(shlex.split(line))
                case "python":
                    with redirect_stdout(self.printed):
                        exec(block.content, self.names)
                case "text":
                    require_printed(block.content, self.printed.getvalue())
                    self.printed = io.StringIO()
                case "diff":
                    self.compare(block.content, example=tokens[place - 2].content.strip("`"))
                case "toml" if file and file[1] == "pyproject.toml":
                    self.install(tomllib.loads(block.content)["project"])
                case "toml" if file and f"--config {file[1]}" in text:
                    pass  # the command that names it reads it
                case _:
                    raise AssertionError(f"Nothing runs the block at line {block.map[0] + 1}")

    def run(self, words):
        match words:
            case ["holdfair", "audit" | "repair" | "score" | "train", *rest]:
                brief = TINY_UNET if "unet" in rest else FEW_STEPS
                self.printed.write(self.cli(*words[1:], *brief).stdout)
            case ["holdfair", "plan", *rest] if {"checks.html", "--instructions"} <= {*rest}:
                self.printed.write(self.cli("plan", *rest).stdout)
                self.answer([word.replace("checks.html", "checks-answers.csv") for word in rest])
            case ["holdfair", *rest]:
                self.printed.write(self.cli(*rest).stdout)
            case ["make", "demo"]:
                self.run(shlex.split(dry_run("demo").removeprefix(".venv/bin/")))
            case ["make", "test"]:
                assert "pytest" in dry_run("test")  # which is what runs now
            case _:
                raise AssertionError(f"Nothing runs {shlex.join(words)}, and it is not marked")

    def answer(self, flags):
        """Stand in for a checker who agrees with every label, and saves the page's file."""
        self.cli("plan", *flags[: flags.index("--instructions")])
        rows = pd.read_csv("checks-answers.csv")
        rows.assign(checked_label=rows["hired"]).to_csv("checks-answers.csv", index=False)

    def compare(self, diff, example):
        """A diff adds at most five lines, all from an example that a test runs."""
        added = {line[1:] for line in diff.splitlines() if line.startswith("+")}
        assert 0 < len(added) <= 5
        assert added <= set((ROOT / example).read_text().splitlines())
        tests = (ROOT / "tests/integrations/test_examples.py").read_text()
        assert f'run("{Path(example).stem}"' in tests

    def install(self, project):
        """Leave what pip would, for a package with these entry points."""
        (info := Path("outside-1.dist-info")).mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1\n")
        ((group, points),) = project["entry-points"].items()
        lines = [f"[{group}]", *(f"{name} = {value}" for name, value in points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))


def annotation(by, label):
    """As Label Studio exports it."""
    choice = {"from_name": "checked_label", "type": "choices", "value": {"choices": [str(label)]}}
    return {"id": 1, "completed_by": by, "result": [choice]}


@pytest.fixture
def files(make_table, make_bars, tmp_path, monkeypatch):
    """The working folder has every file that the pages name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    rng = np.random.default_rng(100)
    for seed, (name, rows) in enumerate(
        {"train": 600, "holdout": 200, "test": 300, "unlabelled": 900}.items()
    ):
        groups = {"sex": rng.choice(["f", "m"], rows), "age": rng.choice(["<40", "40+"], rows)}
        make_table(rows, seed).assign(**groups).to_csv(f"{name}.csv", index=False)
    pd.read_csv("test.csv").assign(predicted=1).to_csv("scored.csv", index=False)
    people = make_table(600, 0).assign(applicant=range(600), age=np.arange(600) % 60 + 18, notes="")
    for name in "people.csv", "new.csv":
        people.to_csv(name, index=False)
    flips = {f"by_{name}": people["hired"] ^ 1 * (rng.random(600) < 0.2) for name in "abc"}
    votes = people.assign(**flips, checked=people["hired"][:100], predicted=flips["by_a"])
    votes.drop(columns=["hired", "notes", "applicant", "predicted"]).to_csv(
        "votes.csv", index=False
    )
    votes.to_csv("judged.csv", index=False)
    tasks = [
        {"data": row, "annotations": [annotation(n, flips[n][place]) for n in flips]}
        for place, row in enumerate(people.drop(columns=["hired", "notes"]).to_dict("records"))
    ]
    Path("export.json").write_text(json.dumps(tasks))
    for name, rows in ("corpus", 60), ("trusted", 10):
        words = rng.choice(["ba", "kito", "mune", "sola", "derin", "wu"], (rows, 30))
        texts = [{"text": " ".join(each), "meta": {"language": each[0]}} for each in words]
        pd.DataFrame(texts).to_json(f"{name}.jsonl", orient="records", lines=True)
    for seed, folder in enumerate(["faces", "holdout"]):
        for row, (image, kind) in enumerate(zip(*make_bars(10, 10, seed), strict=True)):
            Path(folder, kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(f"{folder}/{kind}/{row}.png")


@pytest.fixture
def reader(cli, files, monkeypatch):
    load = recipe.load_recipe
    monkeypatch.setattr(
        recipe,
        "load_recipe",
        lambda name, changes: load(name, [*changes, *(TINY_STUDY if name == "demo" else [])]),
    )
    monkeypatch.setattr(holdfair, "train_model", partial(holdfair.train_model, steps=2))
    real, generated = np.random.default_rng(0).normal(size=(2, 2100, 2))

    def guess(features):
        return np.where(features[:, 0] > 0, "female", "male")

    names = {
        "frame": pd.read_csv("scored.csv"),
        "people": pd.read_csv("people.csv"),
        "new_people": pd.read_csv("new.csv")[:7],
        "documents": pd.read_json("corpus.jsonl", lines=True).to_dict("records"),
        "real": real,
        "real_features": real,
        "generated": generated,
        "generated_features": generated,
        "groups": guess(real),
        "guess": guess,
    }
    return Reader(cli, names)


def a_holdout_is_planned_and_repaired(names):
    assert len(pd.read_csv("to-label.csv")) == 500
    stored, used = (pd.read_parquet(f"{name}/reference.parquet") for name in ("repaired", "run"))
    pd.testing.assert_frame_equal(stored, used)


def training_compares_its_runs(names):
    assert Path("comparison/comparison.json").exists()
    assert ">guide uniform<" in Path("runs/report.html").read_text()


def one_file_becomes_predictions(names):
    assert pd.read_csv("predictions.csv")["applicant"].tolist() == list(range(600))
    assert names["new_people"]["predicted"].isin([0, 1]).all()


def the_example_gives_its_figures(names):
    assert len(pd.read_csv("predictions.csv")) == 2000 and Path("checks.html").exists()
    for folder, accuracy, nines in (
        ("holdfair-demo/labels/plain", 0.898, 0.4),
        ("holdfair-demo/labels/fit", 0.952, 0.9),
    ):
        metrics = holdfair.Run.open(folder).metrics
        assert metrics["accuracy"]["value"] == pytest.approx(accuracy, abs=0.005)
        assert metrics["groups"][9]["tpr"]["value"] == pytest.approx(nines, abs=0.025)


OUTCOMES = {
    "docs/how-to/audit.md": a_holdout_is_planned_and_repaired,
    "docs/how-to/training.md": training_compares_its_runs,
    "docs/how-to/own-data.md": one_file_becomes_predictions,
    "README.md": the_example_gives_its_figures,
}
ON_REAL_DATA = "docs/tutorials/model-labels.md"
MARKS = dict.fromkeys(["README.md", "docs/how-to/generation.md", ON_REAL_DATA], pytest.mark.slow)


def download_politeness(folder):
    """The columns of the published file that the tutorial reads."""
    rows = pd.read_parquet(folder / "sources/politeness.parquet")
    columns = {
        "Feature_3": (rows["hedge"] == "yes").astype(int),
        "Prediction_human": (rows["clean"] == "polite").astype(int),
        "Text": rows["text"],
        "Confidence_gpt-4o": rows["confidence_gpt4o"],
        "Prediction_gpt-4o": rows["by_gpt4o"],
    }
    pd.DataFrame(columns).to_csv("politeness_dataset.csv", index=False)


@pytest.mark.parametrize("page", [pytest.param(page, marks=MARKS.get(page, ())) for page in PAGES])
def test_every_block_runs_or_is_marked(page, reader, request):
    if page == ON_REAL_DATA:
        download_politeness(request.getfixturevalue("real_data"))
    reader.follow(text := (ROOT / page).read_text())
    if not page.startswith(("docs/results/", "docs/reference/", "docs/contributing")):
        assert not any(map(MARK.search, text.splitlines()))
    if page in OUTCOMES:
        OUTCOMES[page](reader.names)


@pytest.mark.parametrize("page", PAGES)
def test_sentences_name_real_commands_flags_and_files(page):
    spans = [
        span for token in tokens_of((ROOT / page).read_text()) for span in token.children or ()
    ]
    for code in (span.content for span in spans if span.type == "code_inline"):
        if COMMAND.match(code):
            parse(shlex.split(code))
        elif code.startswith("--"):
            assert set(re.findall(r"--[\w-]+", code)) <= FLAGS
        elif re.fullmatch(r"[\w/]+\.py", code):
            assert (ROOT / code).exists() or (ROOT / "src/holdfair" / code).exists()


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("```\nholdfair demo\n```", "Nothing runs the block"),
        ("    holdfair demo", "Nothing runs the block"),
        ("- a list\n\n  ~~~json\n  {}\n  ~~~", "Nothing runs the block"),
        ("```python\nprint('a 1')\n```\n```text\nb 1\n```", "Nothing printed"),
        ("```python\nprint('a 10')\n```\n```text\na 50\n```", "a 50"),
        ("```toml\nsteps = 1\n```", "Nothing runs the block"),
        ("```sh\npython -m benchmarks.scaling.kills\n```", "not marked"),
        ("```sh\nholdfair train --stpes 1  # needs a GPU\n```", "No such option"),
        ("```sh\nholdfair study nowhere  # needs your own data\n```", "no recipe"),
        ("```sh\nmake nothing  # needs a GPU\n```", "non-zero exit"),
    ],
)
def test_a_block_cannot_slip_through(block, complaint, cli):
    with pytest.raises(Exception, match=complaint):
        Reader(cli, {}).follow(block)


@pytest.mark.parametrize("target", ["demo", "test", "test-oldest"])
def test_a_fresh_clone_is_installed_by_whole_commands(target):
    words = ["make", "--dry-run", "--always-make", target]
    script = subprocess.run(words, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    projects = [word for word in shlex.split(script) if word.startswith(".[")]
    assert projects and all(re.fullmatch(r"\.\[[\w,]+\]", each) for each in projects)
