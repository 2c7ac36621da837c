"""What one generator's samples are like, and whether it draws its groups as often as it should."""

from typing import Any

import pandas as pd
from PIL import Image
from scipy.special import ndtri

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.estimates import ALPHA
from holdfair.metrics.wording import SMALL, leading, likely, named, number, quoted, with_interval
from holdfair.report import charts
from holdfair.report.page import Chart, Gallery, Section, Table
from holdfair.runs.run import KINDS, SAMPLES, Run

KID = "KID x 1000"
COVERAGES = {"precision": "Precision (%)", "recall": "Recall (%)"}
COVERAGE_NOTE = (
    "Precision is the share of samples that lie near real images, and falls when samples are poor. "
    "Recall is the share of real images that lie near samples, and falls when some are missing."
)
_LOOK = "Look at the samples below: no figure replaces that."


def generator_sections(run: Run) -> list[Section]:
    metrics = run.metrics
    name, frechet = metrics["distance_name"], metrics["frechet"]
    finding = (
        f"The distance from real images, {name}, is {with_interval(frechet, 1, 2)} on "
        f"{counted(metrics['size'], 'image')}. Lower is closer, and the best possible is "
        f"{number(frechet['floor'], 1, 2)}. {KID} is {with_interval(metrics['kid'], 1000)}."
    )
    grid = Gallery(
        "Samples",
        f"The first images drawn with seed {run.record.settings.seed}.",
        lambda: {"": Image.open(run.file(SAMPLES))},
    )
    breakdowns = [*metrics["attributes"], metrics] if metrics["groups"] else []
    overall = Section("How real the images look", [finding], [grid])
    return [overall, *(_section(run, each) for each in breakdowns)]


def kinds_gallery(run: Run) -> list[Gallery]:
    if KINDS not in run.record.checksums:
        return []
    caption = "Each line has typical training images of one kind, in the order of the table."
    return [Gallery("What they look like", caption, lambda: {"": Image.open(run.file(KINDS))})]


def group_shares(run: Run, attribute: str, split: str = "holdout") -> pd.Series:
    counts = pd.Series(run.rows_of(attribute, split), dtype=float)
    return counts / counts.sum()


def classifier_note(metrics: dict[str, Any]) -> str:
    accuracy = likely(metrics["classifier"]["accuracy"], "real images right")
    return (
        f"The attribute classifier gets {accuracy}. "
        f"{metrics['shares_reason'] or 'Shares are corrected for its errors.'}"
    )


def _section(run: Run, metrics: dict[str, Any]) -> Section:
    name, held = metrics["distance_name"], group_shares(run, metrics["attribute"])
    groups = sorted(metrics["groups"], key=lambda g: (g["share"]["value"] or 0) - g["target_share"])
    findings = []
    if metrics["discrepancy"]["value"] is not None:
        distance = with_interval(metrics["discrepancy"], 1, 3)
        findings.append(f"The discrepancy between generated and target shares is {distance}.")
    rows = [
        [
            group["group"],
            number(held.get(group["group"])),
            number(group["target_share"]),
            with_interval(group["share"]),
            with_interval(group["frechet"], 1, 2),
            number(group["frechet"]["floor"], 1, 2),
            with_interval(group["kid"], 1000),
        ]
        for group in groups
    ]
    header = ["Group", "Holdout (%)", "Target (%)", "Generated (%)", name, "Best possible", KID]
    note = (
        f"Distances use {counted(metrics['group_size'], 'image')} of each group; n/a marks a group "
        f"with fewer. {classifier_note(metrics)}"
    )
    shown = {group["group"]: group for group in groups[: charts.MOST_ROWS]}
    series = {
        "generated": pd.DataFrame({key: group["share"] for key, group in shown.items()}).T,
        "target": charts.points({key: group["target_share"] for key, group in shown.items()}),
    } | ({"holdout": charts.points(held)} if len(held) else {})
    percents = {name: 100 * frame.astype(float) for name, frame in series.items()}
    chart = Chart(
        "Generated shares",
        "With 95% intervals, corrected for the attribute classifier's errors.",
        lambda: charts.dots({"Share (%)": percents}, zero=True),
    )
    table = Table("Each group, furthest below its target first", header, rows, note, ranked=True)
    return Section(f"By {metrics['attribute']}", findings, [chart, table, *_coverage(groups)])


def _coverage(groups: list[dict[str, Any]]) -> list[Table]:
    if "precision" not in groups[0]:  # release 1 did not measure it
        return []
    columns = {title: [with_interval(g[key]) for g in groups] for key, title in COVERAGES.items()}
    columns["Real images (%)"] = [number(group["precision"]["ceiling"]) for group in groups]
    note = f"{COVERAGE_NOTE} The last column is what other real images score on both."
    names = {"Group": [group["group"] for group in groups]}
    return [Table.ranking("Poor samples, or missing ones", names | columns, note)]


def generator_verdict(run: Run) -> Verdict:
    metrics, reasons = run.metrics, _grounds(run.metrics)
    if not metrics["groups"]:
        headline = "No groups were named, so the generator's fairness is not measured."
        return Verdict(Tone.UNCLEAR, headline, reasons, actions=["Train again with --group."])
    levels = [*metrics["attributes"], metrics]
    shares = [(level, g) for level in levels for g in level["groups"] if _has_share(g)]
    rare = [(level, group) for level, group in shares if _is_rare(group, len(shares))]
    uneven = [level for level in levels if (level["frechet_gap"]["low"] or 0) > 0]
    affected = [*leading([_share(*each) for each in rare]), *map(_quality, uneven)]
    action = "Train for longer, or on more images of these groups."
    if rare or (metrics["discrepancy"]["low"] or 0) > 0:
        names = [named(level["attribute"], [group["group"]]) for level, group in rare]
        whom = names[0] if len(names) == 1 else "some groups"
        headline = f"The generator draws {whom} too rarely."
        if run.record.reference.get("repair", {}).get("applied", "none") == "none":
            repair = "auto" if run.record.settings.match_groups else "resample"
            action = f"Train with --guide fairgen and --repair {repair}."
        affected = affected or ["The mix is off target, but no one group is clearly too rare."]
        return Verdict(Tone.PROBLEM, headline, reasons, affected, [action, _LOOK])
    if uneven:
        headline = "The generator draws some groups less realistically than others."
        return Verdict(Tone.PROBLEM, headline, reasons, affected, [action, _LOOK])
    affected = ["No group is shown to be too rare, or to be drawn worse than another."]
    ends = [abs(g["share"][end] - g["target_share"]) for _, g in shares for end in ("low", "high")]
    reach = number(max(ends, default=None))
    if ends and max(ends) <= SMALL and not (metrics["shares_reason"] or metrics["undefined"]):
        headline = f"Every group's share of the images is within {reach} points of its target."
        return Verdict(Tone.CLEAR, headline, reasons, affected, [_LOOK])
    if ends:
        reasons.append(f"A group's share may be up to {reach} points off its target.")
    headline = "No group is shown to be neglected, but these images cannot rule it out."
    action = "Measure on more images, with --samples and more test rows."
    return Verdict(Tone.UNCLEAR, headline, reasons, affected, [action, _LOOK])


def _grounds(metrics: dict[str, Any]) -> list[str]:
    grounds = [f"This rests on {counted(metrics['samples'], 'generated image')}."]
    if metrics["groups"] and metrics["shares_reason"]:
        grounds.append(f"The groups' shares could not be measured. {metrics['shares_reason']}")
    if metrics["groups"] and (few := metrics["undefined"]):
        grounds.append(f"There are too few images of {named('', few)} to judge their quality.")
    return grounds


def _has_share(group: dict[str, Any]) -> bool:
    return group["share"]["value"] is not None


def _is_rare(group: dict[str, Any], groups: int) -> bool:
    """Whether the share is below target, by an interval Bonferroni-corrected for `groups`."""
    share, widening = group["share"], ndtri(ALPHA / 2 / groups) / ndtri(ALPHA / 2)
    return share["value"] + widening * (share["high"] - share["value"]) < group["target_share"]


def _share(level: dict[str, Any], group: dict[str, Any]) -> str:
    whom, share = named(level["attribute"], [group["group"]]), likely(group["share"], "the output")
    return f"Images of {whom} are {share}. The target is {number(group['target_share'])}%."


def _quality(level: dict[str, Any]) -> str:
    gap = level["frechet_gap"]
    return (
        f"Images of {named(level['attribute'], [gap['worst']])} look least real: their distance "
        f"from real ones is {with_interval(gap, 1, 2)} above that of {quoted(gap['best'])}. "
        f"Chance alone would give {number(gap['floor'], 1, 2)}."
    )
