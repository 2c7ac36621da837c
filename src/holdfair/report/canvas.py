"""Fitting a chart to a page or a phone.

Margins are worked out from the labels' letters. A layout engine would draw each chart three times
to measure them, and in a font that the browser may not have.
"""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from holdfair.metrics.wording import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDE, NARROW = 8.6, 3.5  # inches, for a page and for a phone

_POINTS = 9.5
_EM, _LINE = _POINTS / 72, 0.17  # inches
_LEGEND_KEY = 4.6 * _EM  # a legend's sample of a line, and the space around it


def style(inches: float) -> dict[Any, Any]:
    """For `matplotlib.rc_context`, inside which charts of this width are drawn and saved."""
    return {
        "figure.figsize": (inches, inches),
        "svg.fonttype": "none",
        "svg.hashsalt": "holdfair",
        "text.parse_math": False,  # a group may be named "$10-$20"
        "font.size": _POINTS,
        "axes.titlesize": _POINTS,
        "axes.titley": 1,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.edgecolor": "#8a93a0",
        "xtick.major.size": 0,
        "ytick.major.size": 0,
        "xtick.major.pad": 5,
        "ytick.major.pad": 5,
        "grid.color": "#e6e9ee",
        "legend.frameon": False,
    }


def is_narrow() -> bool:
    return _width() <= NARROW


def across(count: int) -> int:
    """Panels stand side by side, or on a phone one above another."""
    return 1 if is_narrow() else count


def panels(count: int, y: str = "") -> list[Any]:
    """The axes of a new figure, which share one vertical scale, named `y`."""
    from matplotlib.figure import Figure

    grid = Figure().subplots(count // across(count), across(count), sharey=True, squeeze=False)
    for axes in grid[:, 0]:
        axes.set_ylabel(y)
    return list(grid.flat)


def arranged(panels: Sequence[Any], height: float) -> "Figure":
    """Their figure, with a legend, and with margins round panels of this height."""
    first, figure, width = panels[0], panels[0].figure, _width()
    left = 0.15 + _widest(_ticks(first.yaxis)) + 1.2 * _tallest([first.get_ylabel()])
    above = 0.12 + _tallest(axes.get_title() for axes in panels)
    below = 0.16 + _tallest(_ticks(first.xaxis)) + _tallest(axes.get_xlabel() for axes in panels)
    legend = _legend(panels[-1])
    total = legend + len(panels) // across(len(panels)) * (above + height + below)
    figure.set_figheight(total)
    figure.subplots_adjust(
        left=left / width,
        right=1 - 0.28 / width,
        top=1 - (legend + above) / total,
        bottom=below / total,
        hspace=(above + below) / height,
        wspace=0.14,
    )
    return figure


def fitted(name: object, share: float, lines: int = 2) -> str:
    """Wrapped, and if need be shortened, to about this share of the figure's width."""
    text = shortened(name, 200)
    if not text:
        return text
    letters = max(4, int(len(text) * share * _width() / _widest([text])))
    if len(wrapped := textwrap.wrap(text, letters)) > lines:
        text = shortened(text, letters * lines)
        wrapped = [text[start : start + letters] for start in range(0, len(text), letters)]
    return "\n".join(wrapped)


def _legend(axes: Any) -> float:
    """Add one, in as many columns as fit, and return its height."""
    handles, labels = axes.get_legend_handles_labels()
    if len(labels) < 2:
        return 0
    fitting = max(1, int(_width() / (_widest(labels) + _LEGEND_KEY)))
    rows = -(-len(labels) // fitting)
    axes.figure.legend(handles, labels, loc="upper center", ncols=-(-len(labels) // rows))
    return 0.08 + rows * (_tallest(labels) + 0.04)


def _ticks(axis: Any) -> list[str]:
    return axis.get_major_formatter().format_ticks(axis.get_majorticklocs())


def _width() -> float:
    from matplotlib import rcParams  # slow to load, and the terminal needs no charts

    return rcParams["figure.figsize"][0]


def _tallest(labels: Iterable[str]) -> float:
    return _LINE * max(len(label.splitlines()) for label in labels)


def _widest(labels: Iterable[str]) -> float:
    lines = "\n".join(labels).split("\n")
    return _EM * max(sum(map(_ems, line)) for line in lines)


def _ems(character: str) -> float:
    """A generous width, as in DejaVu Sans or Verdana."""
    if east_asian_width(character) in "WF" or character in "MWmw@%…":
        return 1.0
    if character in " .,:;'()fijlrt":
        return 0.4
    return 0.78 if character.isupper() or not character.isascii() else 0.64
