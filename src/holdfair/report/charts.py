"""The kinds of chart that reports draw, fitted to a page or a phone. They know nothing of runs.

Margins are worked out from the labels' letters. A layout engine would draw each chart three times
to measure them, and in a font that the browser may not have.
"""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

import numpy as np
import pandas as pd

from holdfair.metrics.wording import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours. Each series also has its own marker and dashes, for eyes and printers
# that cannot tell colours apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#6b7480"
_MARKERS, _HOLLOW = "os^DvP*", "sD"  # when small and filled, these two pass for circles
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)))

MOST_ROWS = 20
_HEIGHT = 2.3  # inches
_ROUND_STEPS = (1, 2, 5, 10)
WIDE, NARROW = 8.6, 3.5  # inches, for a page and for a phone

_POINTS = 9.5
_EM, _LINE = _POINTS / 72, 0.17  # inches
_LEGEND_KEY = 4.6 * _EM  # a legend's sample of a line, and the space around it


def points(values: Any) -> pd.DataFrame:
    """Values without intervals, for `dots`."""
    return pd.DataFrame({"value": pd.Series(values, dtype=float), "low": np.nan, "high": np.nan})


def dots(panels: Mapping[str, Mapping[str, pd.DataFrame]], zero: bool = False) -> "Figure":
    """A dot plot. `panels[axis][series]` is a frame with the columns `value`, `low` and `high`."""
    first = next(iter(panels.values()))
    names = next(iter(first.values())).index
    labels = [fitted(name, 0.36) for name in names]
    all_axes, share = _new_axes(len(panels)), 0.5 if _is_narrow() else 0.8 / len(panels)
    for axes, (axis, series) in zip(all_axes, panels.items(), strict=True):
        for place, (frame, look) in enumerate(_styled(series)):
            rows = np.arange(len(names)) + 0.75 * ((place + 0.5) / len(series) - 0.5)
            value, low, high = frame.reindex(names)[["value", "low", "high"]].to_numpy(float).T
            axes.hlines(rows, low, high, color=look["color"], linewidth=1.2)
            axes.plot(value, rows, **look | {"linestyle": "none"})
        if zero:
            axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
        axes.set_xlabel(fitted(axis, share, lines=3))
        axes.locator_params("x", nbins=4 if _is_narrow() else 6, steps=_ROUND_STEPS)
        axes.grid(axis="x")
        axes.spines["left"].set_visible(False)
        for stripe in range(0, len(names), 2):
            axes.axhspan(stripe - 0.5, stripe + 0.5, color="#f3f5f8", linewidth=0, zorder=0)
    all_axes[0].set_yticks(range(len(names)), labels)
    all_axes[0].set_ylim(len(names) - 0.5, -0.5)
    row = max(0.17 + 0.07 * len(first), 0.36 if any("\n" in label for label in labels) else 0)
    return _arranged(all_axes, row * len(names))


def path(frame: pd.DataFrame, x: str, y: str) -> "Figure":
    """Named points in order, from the columns `x`, `y`, `x_error` and `y_error`."""
    (axes,) = _new_axes(1, y)
    errors = frame[["y_error", "x_error"]].fillna(0).to_numpy().T
    axes.errorbar(frame["x"], frame["y"], *errors, "o-", color=COLOURS[0], elinewidth=0.7)
    for name, *place in frame[["x", "y"]].itertuples():
        axes.annotate(name, place, (0, 7), textcoords="offset points", ha="center")
    axes.set_xlabel(x)
    axes.margins(0.15)
    axes.grid()
    return _arranged([axes], 1.2 * _HEIGHT)


def bands(series: Mapping[str, pd.DataFrame], x: str, y: str) -> "Figure":
    """A curve for each series: its `mean` over the index, shaded to one `sem` either side."""
    (axes,) = _new_axes(1, y)
    for frame, look in _styled(series):
        axes.plot(frame["mean"], markevery=max(1, len(frame) // 10), **look)
        low, high = frame["mean"] - frame["sem"], frame["mean"] + frame["sem"]
        axes.fill_between(frame.index, low, high, color=look["color"], alpha=0.18, linewidth=0)
    axes.set_xlabel(fitted(x, 0.7, lines=3))
    _rule(axes)
    return _arranged([axes], _HEIGHT)


def marked_lines(
    panels: Mapping[str, Mapping[str, pd.Series]], x: str, marks: Mapping[str, float]
) -> "Figure":
    """A line chart of each `panels[title][name]`, with a marker at x = `marks[name]`."""
    all_axes = _new_axes(len(panels))
    for axes, (title, series) in zip(all_axes, panels.items(), strict=True):
        for name, (line, look) in zip(series, _styled(series), strict=True):
            if (mark := marks.get(name)) is not None:
                line = line.copy()
                line[mark] = np.interp(mark, line.index, line)
                line = line.sort_index()
            places = np.flatnonzero(line.index == mark).tolist()
            axes.plot(line, markevery=places, **look | {"markersize": 7})
        axes.set(title=title, xlabel=x, ylim=(-3, 103))
        axes.grid()
    return _arranged(all_axes, _HEIGHT)


def against_diagonal(series: Mapping[str, pd.DataFrame], x: str, y: str) -> "Figure":
    """Points at each frame's `x` and `value`, with bars from `low` to `high`."""
    (axes,) = _new_axes(1, y)
    for frame, look in _styled(series):
        axes.vlines(
            frame["x"], frame["low"], frame["high"], color=look["color"], alpha=0.4, linewidth=1
        )
        axes.plot(frame["x"], frame["value"], **look)
    top = 1.1 * max(frame[["x", "value"]].max(axis=None) for frame in series.values()) + 1
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=1)
    axes.set(xlim=(0, min(top, 101)), ylim=(0, min(top, 101)), xlabel=fitted(x, 0.7))
    axes.grid()
    return _arranged([axes], 1.2 * _HEIGHT)


def shares_over_time(
    panels: Mapping[str, tuple[pd.DataFrame, Sequence[str]]], mark: str = ""
) -> "Figure":
    """A line for each column of each panel's frame. The columns listed beside it stand out."""
    all_axes = _new_axes(len(panels), "Share of selected rows (%)")
    for axes, (title, (shares, marked)) in zip(all_axes, panels.items(), strict=True):
        if shares.shape[1] <= len(COLOURS):
            for column, look in _styled(dict(shares.items())):
                axes.plot(column, markevery=3, **look)
        else:
            is_marked = shares.columns.isin(marked)
            _bundle(axes, shares.loc[:, ~is_marked], "other groups" if mark else "one group")
            _bundle(axes, shares.loc[:, is_marked], mark, is_marked=True)
        axes.set(title=fitted(title, 0.7 / _across(len(panels))), xlabel="Step")
        _rule(axes)
    all_axes[0].set_ylim(0, 1.1 * max(axes.dataLim.ymax for axes in all_axes))
    return _arranged(all_axes, _HEIGHT)


def heat_maps(panels: Mapping[str, tuple[pd.DataFrame, bool]], x: str, y: str) -> "Figure":
    """A map for each frame. Darker is worse; the flag beside a frame says that higher is better."""
    all_axes, share = _new_axes(len(panels), y), 0.55 / _across(len(panels))
    first, _ = next(iter(panels.values()))
    rows = [fitted(name, 0.22) for name in first.index]
    columns = [fitted(name, share / first.shape[1], lines=3) for name in first.columns]
    for axes, (title, (frame, higher_is_better)) in zip(all_axes, panels.items(), strict=True):
        values = frame.to_numpy(float)
        badness = -values if higher_is_better else values
        badness = (badness - np.nanmin(badness)) / (np.nanmax(badness) - np.nanmin(badness) or 1)
        axes.pcolormesh(badness, cmap="Oranges", vmin=-0.1, vmax=1.05, edgecolors="white")
        for row, column in np.argwhere(~np.isnan(values)):
            colour = "white" if badness[row, column] > 0.65 else "black"
            text = f"{values[row, column]:.1f}"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns, fontsize=8)
        axes.set_yticks(np.arange(len(rows)) + 0.5, rows, fontsize=8)
        axes.set(title=title, xlabel=x, ylim=(len(rows), 0), frame_on=False)
    return _arranged(all_axes, 0.45 * max(len(rows), 2))


def _rule(axes: Any) -> None:
    """A light grid, with whole numbers along the bottom."""
    axes.locator_params("x", integer=True, nbins=4 if _is_narrow() else 6)
    axes.locator_params("y", nbins=5, steps=_ROUND_STEPS)
    axes.grid()


def _bundle(axes: Any, lines: pd.DataFrame, label: str, is_marked: bool = False) -> None:
    """Draw lines that are too many to name in one style. Past `MOST_ROWS`, draw them as a band."""
    colour, dashes, width = (COLOURS[1], "--", 1.6) if is_marked else (COLOURS[0], "-", 0.7)
    if lines.shape[1] > MOST_ROWS:
        low, high = lines.min(axis=1), lines.max(axis=1)
        axes.fill_between(lines.index, low, high, color=colour, alpha=0.15, linewidth=0)
        lines, width = lines.median(axis=1).to_frame(), 1.6
        label = f"{label}: median and range"
    if lines.shape[1]:
        first, *_ = axes.plot(lines, color=colour, linestyle=dashes, linewidth=width)
        first.set_label(fitted(label, 0.7, lines=3))


def _styled(series: Mapping[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """Each series with its style. The baseline is grey, and uses up none of the colours."""
    looks = zip(cycle(COLOURS), cycle(_MARKERS), cycle(_DASHES))
    styled = []
    for name, data in series.items():
        colour, marker, dashes = (GREY, "x", ":") if name == "no holdout" else next(looks)
        label = fitted(name, 0.7 if _is_narrow() else 0.35)
        look = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 5.5}
        if marker in _HOLLOW:
            look |= {"markerfacecolor": "white", "markeredgewidth": 1.5}
        # matplotlib leaves a label that starts with an underscore out of the legend.
        styled.append((data, look | {"label": f" {label}" if label.startswith("_") else label}))
    return styled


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


def _is_narrow() -> bool:
    return _width() <= NARROW


def _across(count: int) -> int:
    """The number of columns of panels: all side by side, or one column on a phone."""
    return 1 if _is_narrow() else count


def _new_axes(count: int, y: str = "") -> list[Any]:
    """The axes of a new figure, which share one vertical scale, named `y`."""
    from matplotlib.figure import Figure

    grid = Figure().subplots(count // _across(count), _across(count), sharey=True, squeeze=False)
    for axes in grid[:, 0]:
        axes.set_ylabel(y)
    return list(grid.flat)


def _arranged(panels: Sequence[Any], height: float) -> "Figure":
    """The panels' figure, with a legend, and with margins around panels of this height."""
    first, figure, width = panels[0], panels[0].figure, _width()
    left = 0.15 + _widest(_ticks(first.yaxis)) + 1.2 * _tallest([first.get_ylabel()])
    above = 0.12 + _tallest(axes.get_title() for axes in panels)
    below = 0.16 + _tallest(_ticks(first.xaxis)) + _tallest(axes.get_xlabel() for axes in panels)
    legend = _legend(panels[-1])
    total = legend + len(panels) // _across(len(panels)) * (above + height + below)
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
    """Wrap `name`, and shorten it if need be, to about this share of the figure's width."""
    text = shortened(name, 200)
    if not text:
        return text
    letters = max(4, int(len(text) * share * _width() / _widest([text])))
    if len(wrapped := textwrap.wrap(text, letters)) > lines:
        text = shortened(text, letters * lines)
        wrapped = [text[start : start + letters] for start in range(0, len(text), letters)]
    return "\n".join(wrapped)


def _legend(axes: Any) -> float:
    """Add a legend, in as many columns as fit, and return its height."""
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
    """A character's width in ems, estimated for a wide font such as DejaVu Sans or Verdana."""
    if east_asian_width(character) in "WF" or character in "MWmw@%…":
        return 1.0
    if character in " .,:;'()fijlrt":
        return 0.4
    return 0.78 if character.isupper() or not character.isascii() else 0.64
