"""What happened during a run: whom the guide picked, and how the model learned."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from holdfair.core.draws import SHORT_BELOW
from holdfair.core.errors import counted
from holdfair.metrics.counts import chance_of_so_few
from holdfair.metrics.estimates import ALPHA
from holdfair.metrics.wording import UNDEFINED, named, number, quoted, series
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Section, Table
from holdfair.runs.run import PICKS, Run

_SPLITS = {"train": "Training rows", "holdout": "Holdout rows"}
_TIME_POINTS = 16
_LEAST_RELIANCE, _LEAST_ASSOCIATION = 0.02, 0.3  # the second is Cohen's medium effect


def pick_shares(run: Run, attribute: str) -> pd.DataFrame:
    """Percent of picks, with a row for each stretch of steps and a column for each group."""
    picks = pd.DataFrame(run.history["picks"])
    picks = picks[picks["attribute"] == attribute]
    shares = picks.pivot(index="step", columns="group", values="pick_share")
    stretch = pd.RangeIndex(len(shares)) * _TIME_POINTS // len(shares)
    ends = shares.index.to_series().groupby(stretch).max()
    return 100 * shares.groupby(stretch).mean().set_axis(ends.to_numpy())


def mean_curve(runs: Iterable[Run], column: str, scale: float = 1) -> pd.DataFrame:
    curves = pd.concat(pd.DataFrame(run.history["curve"]) for run in runs)
    return scale * curves.groupby("step")[column].agg(["mean", "sem"])


def training_section(run: Run) -> Section:
    findings: list[str] = []
    evidence: list[Evidence] = []
    in_steps = "fit" not in run.history
    for attribute, counts in run.record.counts.items():
        if "train" not in counts:
            continue
        shares = _composition(run, attribute)
        is_weighted = in_steps or (shares["picks"] - shares["train"]).abs().max() > 1e-4
        table = _composition_table(attribute, counts, shares)
        evidence.append(replace(table, detail=not is_weighted))
        evidence += [_picks_chart(run, attribute)] if in_steps else []
        if len(starved := _starved(run, shares)):
            findings.append(_passed_over(attribute, starved))
    if not in_steps:
        chosen = ", ".join(f"{name} = {value:.4g}" for name, (value,) in run.history["fit"].items())
        fitted = [f"The model was fitted with {chosen}."] if chosen else []
        return Section("Training", [*fitted, *findings], evidence)
    column, scale, axis = ("accuracy", 100, "Accuracy (%)")
    if column not in run.history["curve"]:
        column, scale, axis = ("loss", 1, "Training loss")
    caption = "How the model changed as it trained. The model that is kept is always the last."
    curve = {axis: mean_curve([run], column, scale)}
    evidence.append(Chart("Learning curve", caption, lambda: charts.bands(curve, "Step", axis)))
    return Section("Training", findings, evidence)


def reliance_sections(run: Run) -> list[Section]:
    inputs = pd.DataFrame(run.history.get("inputs", {}))
    if len(inputs) < 2:
        return []
    used = inputs[inputs["share"] >= _LEAST_RELIANCE]
    most = [f"{quoted(i.column)} ({i.share:.0%})" for i in used[:3].itertuples()]
    findings = [f"Its scores are moved most by {series(most)}."] if most else []
    proxies = used[used["association"] >= _LEAST_ASSOCIATION]
    for attribute, names in proxies.groupby("attribute")["column"]:
        findings.append(
            f"Through {named('', names.tolist())}, it can partly tell a row's {quoted(attribute)}. "
            "So it can treat those groups differently without reading them."
            if attribute not in inputs["column"].tolist()
            else f"It reads {quoted(attribute)} itself, as one of its inputs."
        )
    columns = {
        "Input": inputs["column"].tolist(),
        "Share of influence (%)": [*map(number, inputs["share"])],
    }
    note = "Influence is how far an input moves the scores of training rows, on average."
    if inputs["attribute"].any():
        ties = zip(inputs["association"], inputs["attribute"], strict=True)
        columns["Tie to a group"] = [f"{v:.2f} ({name})" if name else UNDEFINED for v, name in ties]
        note += " A tie is Cramér's V, from 0 for none to 1 for an input that gives the group away."
    return [Section("What it relies on", findings, [Table.ranking("Each input", columns, note)])]


def _starved(run: Run, shares: pd.DataFrame) -> pd.DataFrame:
    """The groups with under half their share of the picks, by more than chance explains."""
    starved = shares[shares["picks"] < SHORT_BELOW * shares["train"]]
    if starved.empty or not run.record.settings.declared.in_steps:
        return starved  # fixed weights have no sampling noise to test for
    by_row = pd.read_parquet(run.file(PICKS))["picks"].to_numpy()
    chance = chance_of_so_few(starved["picks"] * by_row.sum(), starved["train"], by_row)
    return starved[chance < ALPHA / len(shares)]


def _passed_over(attribute: str, starved: pd.DataFrame) -> str:
    group = starved.iloc[0]
    holdout = f" and {number(group['holdout'])}% of the holdout" if "holdout" in group else ""
    text = (
        f"Training passed over {named(attribute, [starved.index[0]])}: it is "
        f"{number(group['train'])}% of the training rows{holdout}, and got "
        f"{number(group['picks'])}% of the selected rows."
    )
    if len(starved) > 1:
        text += f" It also passed over {counted(len(starved) - 1, 'other group')}."
    return text


def _composition(run: Run, attribute: str) -> pd.DataFrame:
    """Each group's share of each split and of the selected rows, the least selected first."""
    counts = pd.DataFrame(run.record.counts[attribute]).fillna(0)
    picks = pick_shares(run, attribute).mean() / 100
    shares = (counts / counts.sum()).assign(picks=picks).fillna(0)
    return shares.loc[(shares["picks"] / shares["train"]).sort_values(kind="stable").index]


def _composition_table(
    attribute: str, counts: dict[str, dict[str, int]], shares: pd.DataFrame
) -> Table:
    splits = [split for split in _SPLITS if split in counts]
    rows = [
        (
            group,
            *(f"{counts[split].get(group, 0):,} ({number(share[split])}%)" for split in splits),
            f"{number(share['picks'])}%",
        )
        for group, share in shares.iterrows()
    ]
    header = ["Group", *(_SPLITS[split] for split in splits), "Share of selected rows"]
    return Table(f"Who was trained on, by {attribute}", header, rows, ranked=True)


def _picks_chart(run: Run, attribute: str) -> Chart:
    return Chart(
        f"Share of selected rows over time, by {attribute}",
        "How much of its attention training gave each group. A weighted row counts as its weight.",
        lambda: charts.shares_over_time({"": (pick_shares(run, attribute), ())}),
    )
