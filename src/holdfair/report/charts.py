"""The kinds of chart that reports draw. They know about frames, and nothing about runs."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from holdfair.report.labels import fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours stay apart for colour-blind readers; markers and dashes do in print.
COLOURS = ("#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9")
GREY = "#6b7480"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "holdfair",
    "text.parse_math": False,  # a group may be named "$10-$20"
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
}
WIDE, NARROW = 8.6, 3.5  # inches, for a page and for a phone; set as matplotlib's figure.figsize
MOST_ROWS = 20
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)))


def dots(series: Mapping[str, pd.DataFrame], axis: str) -> "Figure":
    """A line for each index entry, with each series' `value` and its `low` to `high`."""
    return dot_panels({axis: series})


def dot_panels(panels: Mapping[str, Mapping[str, pd.DataFrame]], zero: bool = False) -> "Figure":
    """Several `dots` side by side, by the name of their axis."""
    first = next(iter(panels.values()))
    names = next(iter(first.values())).index
    labels = [_fitted(name, 0.36) for name in names]
    line = max(0.16 + 0.06 * len(first), 0.36 if any("\n" in label for label in labels) else 0)
    height = 0.75 + line * len(names)
    figure, all_axes = _panels(len(panels), height, sharey=True)
    for axes, (axis, series) in zip(all_axes, panels.items(), strict=True):
        for place, (label, frame, look) in enumerate(_styled(series)):
            rows = np.arange(len(names)) + 0.5 * ((place + 0.5) / len(series) - 0.5)
            frame = frame.reindex(names).astype(float)
            axes.hlines(rows, frame["low"], frame["high"], color=look["color"], linewidth=1.2)
            axes.plot(frame["value"], rows, label=label, **look | {"linestyle": "none"})
        if zero:
            axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set_yticks(range(len(names)), labels)
        axes.set(
            xlabel=_fitted(axis, 0.55) if _is_narrow() else axis, ylim=(len(names) - 0.4, -0.6)
        )
        axes.grid()
    _legend(figure, all_axes[0])
    return figure


def path(frame: pd.DataFrame, x: str, y: str) -> "Figure":
    """Named points in order, from the columns `x`, `y`, `x_error` and `y_error`."""
    figure, (axes,) = _panels(1, 3.3)
    errors = frame[["y_error", "x_error"]].fillna(0).to_numpy().T
    axes.errorbar(frame["x"], frame["y"], *errors, "o-", color=COLOURS[0], elinewidth=0.7)
    for name, point in frame.iterrows():
        axes.annotate(
            name, (point["x"], point["y"]), (0, 7), textcoords="offset points", ha="center"
        )
    axes.set(xlabel=x, ylabel=y)
    axes.margins(0.15)
    axes.grid()
    return figure


def points(values: Any) -> pd.DataFrame:
    """Values without intervals, for `dots`."""
    return pd.DataFrame({"value": pd.Series(values, dtype=float), "low": np.nan, "high": np.nan})


def pictures(files: Mapping[str, Path]) -> "Figure":
    """Image files side by side, at most three across, with their pixels left sharp."""
    from PIL import Image

    across = 1 if _is_narrow() else 2 if len(files) == 4 else min(len(files), 3)
    down = -(-len(files) // across)
    figure = _figure(down * min(4.5, _width() / across + 0.3))
    all_axes = list(figure.subplots(down, across, squeeze=False).flat)
    for axes in all_axes:
        axes.set_axis_off()
    for axes, (title, path) in zip(all_axes, files.items(), strict=False):
        with Image.open(path) as image:
            axes.imshow(image.convert("RGB"), interpolation="none")
        axes.set_title(_fitted(title, 0.85 / across))
    return figure


def bands(series: Mapping[str, pd.DataFrame], x: str, y: str) -> "Figure":
    """A curve for each series: its `mean` over the index, shaded to one `sem` either side."""
    figure, (axes,) = _panels(1, 3.3)
    for label, frame, look in _styled(series):
        axes.plot(frame["mean"], label=label, **look | {"markevery": max(1, len(frame) // 20)})
        low, high = frame["mean"] - frame["sem"], frame["mean"] + frame["sem"]
        axes.fill_between(frame.index, low, high, color=look["color"], alpha=0.18, linewidth=0)
    axes.set(xlabel=_fitted(x, 0.75, lines=3), ylabel=y)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.grid()
    _legend(figure, axes)
    return figure


def shares_over_time(
    panels: Mapping[str, tuple[pd.DataFrame, Sequence[str]]], mark: str
) -> "Figure":
    """A line for each column of each panel's frame. The columns listed beside it stand out."""
    figure, all_axes = _panels(len(panels), 3.1, sharey=True)
    for axes, (title, (shares, marked)) in zip(all_axes, panels.items(), strict=True):
        if shares.shape[1] <= len(COLOURS):
            for label, column, look in _styled(dict(shares.items())):
                axes.plot(column, label=label, **look | {"markevery": 3})
        else:
            is_marked = shares.columns.isin(marked)
            _bundle(axes, shares.loc[:, ~is_marked], "other groups" if mark else "one group")
            _bundle(axes, shares.loc[:, is_marked], mark, is_marked=True)
        axes.set(title=_fitted(title, 0.75 / _across(len(panels))), xlabel="Step")
        axes.grid()
    _label_y(all_axes, "Share of picks (%)")
    all_axes[0].set_ylim(bottom=0)
    _legend(figure, all_axes[-1])
    return figure


def _bundle(axes: Any, lines: pd.DataFrame, label: str, is_marked: bool = False) -> None:
    """Too many lines to name share one look. Past `MOST_ROWS`, a band stands for them."""
    colour, dashes, width = (COLOURS[2], "--", 1.6) if is_marked else (COLOURS[0], "-", 0.7)
    if lines.shape[1] > MOST_ROWS:
        low, high = lines.min(axis=1), lines.max(axis=1)
        axes.fill_between(lines.index, low, high, color=colour, alpha=0.15, linewidth=0)
        lines, width = lines.median(axis=1).to_frame(), 1.6
        label = f"{label}: median and range"
    if lines.shape[1]:
        first, *_ = axes.plot(lines, color=colour, linestyle=dashes, linewidth=width)
        first.set_label(_fitted(label, 0.7, lines=3))


def heat_maps(panels: Mapping[str, tuple[pd.DataFrame, bool]], x: str, y: str) -> "Figure":
    """A map for each frame. Darker is worse; the flag beside a frame says that higher is better."""
    figure, all_axes = _panels(len(panels), 2.9, sharey=True)
    for axes, (title, (frame, higher_is_better)) in zip(all_axes, panels.items(), strict=True):
        values = frame.to_numpy(float)
        badness = -values if higher_is_better else values
        badness = (badness - np.nanmin(badness)) / (np.nanmax(badness) - np.nanmin(badness) or 1)
        axes.pcolormesh(badness, cmap="Oranges", vmin=-0.1, vmax=1.05, edgecolors="white")
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if badness[row, column] > 0.65 else "black"
            text = "" if np.isnan(value) else f"{value:.1f}"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
        share = 0.7 / _across(len(panels)) / frame.shape[1]
        columns = [_fitted(name, share, lines=3) for name in frame.columns]
        rows = [_fitted(name, 0.25) for name in frame.index]
        axes.set_xticks(np.arange(frame.shape[1]) + 0.5, columns, fontsize=8)
        axes.set_yticks(np.arange(len(frame)) + 0.5, rows, fontsize=8)
        axes.set(title=title, xlabel=x, ylim=(len(frame), 0), frame_on=False)
        axes.tick_params(length=0)
    _label_y(all_axes, y)
    return figure


def _width() -> float:
    from matplotlib import rcParams  # slow to load, and the terminal needs no charts

    return rcParams["figure.figsize"][0]


def _is_narrow() -> bool:
    return _width() <= NARROW


def _across(panels: int) -> int:
    return 1 if _is_narrow() else panels


def _figure(height: float) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure((_width(), height))
    # The margin allows for a browser whose font is wider than the one measured here.
    figure.set_layout_engine("constrained", w_pad=0.1)
    return figure


def _panels(count: int, height: float, sharey: bool = False) -> tuple["Figure", list[Any]]:
    """Side by side, or on a phone one above another."""
    across = _across(count)
    down = count // across
    figure = _figure(height * down)
    return figure, list(figure.subplots(down, across, sharey=sharey, squeeze=False).flat)


def _label_y(all_axes: list[Any], label: str) -> None:
    for axes in all_axes if _is_narrow() else all_axes[:1]:
        axes.set_ylabel(label)


def _styled(series: Mapping[str, Any]) -> list[tuple[str, Any, dict[str, Any]]]:
    """The baseline without a holdout is grey, so the holdouts keep their colours in every chart."""
    looks = zip(cycle(COLOURS), cycle("os^DvP*"), cycle(_DASHES))
    styled = []
    for name, data in series.items():
        colour, marker, dashes = (GREY, "x", ":") if name == "no holdout" else next(looks)
        look = {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 5}
        # matplotlib leaves a label that starts with an underscore out of the legend.
        label = _fitted(name, 0.7 if _is_narrow() else 0.35)
        styled.append((f" {label}" if label.startswith("_") else label, data, look))
    return styled


def _legend(figure: "Figure", axes: Any) -> None:
    """In as many columns as fit. The figure grows to hold it."""
    handles, labels = axes.get_legend_handles_labels()
    if len(labels) < 2:
        return
    for columns in range(min(len(labels), 4), 0, -1):
        legend = figure.legend(handles, labels, loc="outside upper center", ncols=columns)
        box = legend.get_window_extent()
        if columns == 1 or box.width < 0.95 * figure.bbox.width:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)


def _fitted(name: object, share: float, lines: int = 2) -> str:
    """A label for this share of the figure's width."""
    return fitted(name, share * _width() * 72 / STYLE["font.size"], lines)
