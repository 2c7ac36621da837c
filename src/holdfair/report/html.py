"""A page as one HTML file that needs no network and runs no script."""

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
from holdfair.report import canvas, glossary
from holdfair.report.page import Chart, Page, Table

_COMMAND = re.compile(
    r"`(holdfair [a-z]+)`|(?<= )(--[a-z][a-z-]+(?: auto| none| uniform| fairgen| [tf]pr)?)"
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


def write_page(page: Page, path: Path) -> None:
    words = _words(page)
    text = _TEMPLATES.get_template("page.html").render(
        page=page,
        primer=glossary.HOLDOUT if "holdout" in words.lower() else "",
        ranges=glossary.RANGES if _RANGE.search(words) else "",
        terms=glossary.terms_in(words),
        prose=_prose,
        figures=_figures,
        wide=lambda chart: _source_of(chart, canvas.WIDE),
        narrow=lambda chart: _source_of(chart, canvas.NARROW),
        embedded=_embedded,
    )
    write_text(path, text)


def _words(page: Page) -> str:
    """What the page says, to find which terms it must explain."""
    words = []
    if verdict := page.verdict:
        words += [verdict.headline, *verdict.reasons, *verdict.affected, *verdict.actions]
    for section in page.sections:
        words += [section.title, *section.findings]
        for part in section.evidence:
            if isinstance(part, Table):
                words += [part.title, part.note, *part.header, *chain(*part.rows[: part.unfolded])]
            else:
                words += [part.title, part.caption]
    return " ".join(map(str, words))


def _prose(text: str) -> Markup:
    """Commands stay in one piece, and a right-to-left name cannot reorder the numbers beside it."""
    marked = _COMMAND.sub(r"<code>\1\2</code>", str(escape(text)))
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", marked))


def _figures(cell: str) -> str:
    """A narrow cell may break before a range or an error, but not inside one."""
    return cell.replace(" to ", "\u00a0to\u00a0").replace("± ", "±\u00a0")


def _source_of(chart: Chart, inches: float) -> str:
    """An SVG inside an <img> can run nothing, and its ids cannot clash with another chart's."""
    svg = io.BytesIO()
    with matplotlib.rc_context(canvas.style(inches)), warnings.catch_warnings():
        # The browser sets the text, in whichever font has the script.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        chart.draw().savefig(svg, format="svg", metadata={"Date": None})
    return _address(svg, "svg+xml")


def _embedded(image: Image) -> str:
    image.save(png := io.BytesIO(), "png")
    return _address(png, "png")


def _address(image: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image.getvalue()).decode()}"
