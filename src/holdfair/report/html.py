"""A page as one HTML file that needs no network and runs no script, with the terms that it uses."""

import base64
import io
import re
import warnings
from itertools import chain
from pathlib import Path

import jinja2
import matplotlib
from markupsafe import Markup, escape
from PIL.Image import Image

from holdfair.core.files import write_text
from holdfair.report import charts
from holdfair.report.page import Chart, Page, Table

HOLDOUT = (
    "A model learns from rows of example data. A holdout is a small, trusted set of rows that "
    "steers this learning. If a group is scarce in the holdout, the model can learn to neglect it."
)

RANGES = (
    "A range in brackets, or a bar through a dot, shows where the true figure is likely to lie. "
    "Unless it says otherwise, it is a 95% interval."
)

_TERMS = {
    "Recall, TPR": "The share of a group's true cases that the model finds; also called "
    "the true positive rate. Where no class is the positive one, the share of the group's "
    "rows that the model gets right.",
    "Miss rate, maxFNR": "100 minus the recall. maxFNR is the worst group's.",
    "False positive, FPR": "A row that the model flags, though it is no true case: a false alarm. "
    "The false positive rate is the share of a group's other rows that are flagged. Its gap is "
    "the highest rate minus the lowest.",
    "Precision": "The share of the flagged rows that are true cases.",
    "Threshold": "The model gives each row a score, and flags those whose score reaches this.",
    "AUC": "How often a true case gets a higher score than another row. It is 0.5 for a guess and "
    "1 for a perfect ranking, whatever the threshold.",
    "Calibration": "Whether scores are true probabilities: of the rows scored 20%, a fifth "
    "should be true cases.",
    "Brier score": "The mean squared error of the scores. Lower is better. It also depends on "
    "how common true cases are, so it does not rank groups.",
    "Intersection": "The rows that are in one group of each attribute, such as older women.",
    "TPRD": "The best group's recall minus the worst group's. Lower is fairer.",
    "Points": "Percentage points: from 50% to 60% is 10 points.",
    "Noise floor": "The gap that chance alone would give groups of these sizes if the model "
    "treated them all alike. A gap near its floor is no evidence of unfairness.",
    "Test rows": "Rows kept out of training, on which the model is measured.",
    "Checked rows": "Rows whose true class somebody established. Together they are the holdout.",
    "Cross-fitting": "Repeating the whole fit without a part of the rows and their checks, and "
    "predicting that part, so that no row is judged by a model that learned from it.",
    "Log loss": "How surprised a model is by the true classes. Lower is better.",
    "Target": "The share that each group should have: that of the people or things to be served.",
    "Guide": "The method that chooses which rows to learn from. The guide uniform chooses at "
    "random, and uses no holdout.",
    "Rho-loss": "A guide that favours rows which the model still gets wrong, but which a second "
    "model, trained on the holdout, gets right.",
    "Reference": "What a guide learns from the holdout before training starts.",
    "Selected rows": "The rows that training chose to learn from, counted each time that it did. "
    "A weighted row counts as its weight.",
    "Repair": "Making up for what a holdout lacks, without new labels: for instance by borrowing "
    "training rows.",
    "Seed": "A number that fixes training's random choices. Repeating a run with other seeds "
    "shows how much of a result is luck.",
    "Step": "One update of the model, from one batch of rows.",
    "Arm": "One way of training, among those compared.",
    "Standard error": "The figure after ±. It shows how much a mean over seeds would vary, and is "
    "narrower than a 95% interval.",
    "FD, FID": "Fréchet distance: how far generated images are from real ones, in the features of "
    "the network named. Lower is better. It is called FID only with the standard Inception "
    "network, and figures from different networks or sample sizes cannot be compared.",
    "FD gap": "The worst group's distance minus the best group's: the paper's FID-D.",
    "Best possible": "The distance between two sets of real images: what a perfect generator gets.",
    "KID": "Kernel distance. Unlike the Fréchet distance, it is 0 on average for a perfect "
    "generator at any sample size.",
    "Attribute classifier": "A second model, which gives each generated image its group.",
    "Discrepancy": "The L2 distance between the generated shares and the target's. 0 is a match.",
    "Effective sample": "How much of the training data still counts once its rows are weighted.",
}
_COMMAND = re.compile(
    "`(holdfair [a-z]+(?: --[a-z]+(?: equal)?)*|--[a-z]+ [a-z-]+)`|(?<= )(--[a-z][a-z-]+(?: "
    "auto| none| uniform| fairgen| [tf]pr)?)"
)
_RANGE = re.compile(r"\d%? to [-+]?\d|interval")
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff]+(?:[ \u200c]+[\u0590-\u08ff]+)*")

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("holdfair.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def terms_in(text: str) -> dict[str, str]:
    return {
        term: meaning
        for term, meaning in _TERMS.items()
        if re.search(rf"\b({term.replace(', ', '|')})(s|ed)?\b", text, re.IGNORECASE)
    }


def write_page(page: Page, path: Path) -> None:
    words = _words(page)
    text = _TEMPLATES.get_template("page.html").render(
        page=page,
        primer=HOLDOUT if "holdout" in words.lower() else "",
        ranges=RANGES if _RANGE.search(words) else "",
        terms=terms_in(words),
        prose=_prose,
        figures=_figures,
        wide=lambda chart: _source_of(chart, charts.WIDE),
        narrow=lambda chart: _source_of(chart, charts.NARROW),
        embedded=_embedded,
    )
    write_text(path, text)


def _words(page: Page) -> str:
    """What the page says, to find which terms it must explain."""
    words = []
    if verdict := page.verdict:
        words += [verdict.headline, *verdict.reasons, *verdict.affected, *verdict.actions]
    words += [line for lines in page.story.values() for line in lines]
    for section in page.sections:
        words += [section.title, *section.findings]
        for part in section.evidence:
            if isinstance(part, Table):
                words += [part.title, part.note, *part.header, *chain(*part.rows[: part.unfolded])]
            else:
                words += [part.title, part.caption]
    return " ".join(map(str, words))


def _prose(text: str) -> Markup:
    """Mark up commands, and isolate right-to-left names, which would reorder nearby numbers."""
    marked = _COMMAND.sub(r"<code>\1\2</code>", str(escape(text))).replace("\n<code>", "<br><code>")
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", marked))


def _figures(cell: str) -> str:
    """Add non-breaking spaces, so that a cell never wraps inside a range or after a ±."""
    return cell.replace(" to ", "\u00a0to\u00a0").replace("± ", "±\u00a0")


def _source_of(chart: Chart, inches: float) -> str:
    """An SVG inside an <img> can run nothing, and its ids cannot clash with another chart's."""
    svg = io.BytesIO()
    with matplotlib.rc_context(charts.style(inches)), warnings.catch_warnings():
        # The browser sets the text, in whichever font has the script.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        chart.draw().savefig(svg, format="svg", metadata={"Date": None})
    return _address(svg, "svg+xml")


def _embedded(image: Image) -> str:
    image.save(png := io.BytesIO(), "png")
    return _address(png, "png")


def _address(image: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image.getvalue()).decode()}"
