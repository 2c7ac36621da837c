"""A page as one HTML file that needs no network and runs no script."""

import base64
import io
import warnings
from pathlib import Path

import jinja2
import matplotlib

from holdfair.core.files import write_text
from holdfair.report.charts import STYLE
from holdfair.report.page import Chart, Page

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("holdfair.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(page: Page, path: Path) -> None:
    write_text(path, _TEMPLATES.get_template("page.html").render(page=page, source_of=_source_of))


def _source_of(chart: Chart) -> str:
    """An SVG inside an <img> can run nothing, and its ids cannot clash with another chart's."""
    svg = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text
        chart.draw().savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
