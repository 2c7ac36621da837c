"""Groups that have their share of a holdout, and still too few rows for it to tell anything."""

from collections.abc import Iterator

from holdfair.audit.result import Audit, Coverage
from holdfair.core.errors import counted, listing
from holdfair.metrics.estimates import exact_interval
from holdfair.metrics.wording import named, quoted, series

FEW_ROWS = 10
_FEW_POSITIVES, _ENOUGH_POSITIVES = 20, 30  # the second shows a recall to within 20 points
_MOST_TOLD = 3


def thin_notes(audit: Audit) -> Iterator[str]:
    """By single attributes. A group that is due less than one row is passed over."""
    told = {(finding.attribute, finding.group) for finding in audit.findings}
    for level in _alone(audit):
        due = [c for c in level.groups if c.target_share * max(audit.holdout_rows, FEW_ROWS) >= 1]
        due = [c for c in due if (level.attribute, c.group) not in told]
        if thin := [c.group for c in due if c.holdout_rows < FEW_ROWS]:
            yield (
                f"Fewer than {FEW_ROWS} holdout rows stand for {level.attribute} {listing(thin)}. "
                "Chance or their size explains that, but it is too few to guide training well."
            )
        sound = {c.group for c in due if c.holdout_rows >= FEW_ROWS}
        empty = [c for c in level.cells if c.status == "absent" and c.group in sound]
        if names := [
            f"{c.label} in {c.group}" for c in empty if c.target_share * audit.holdout_rows >= 1
        ]:
            yield f"These classes within groups have no holdout rows: {listing(names)}."
    told_classes = {finding.label for finding in audit.findings}
    empty = [c for c in audit.classes if c.status == "absent" and c.label not in told_classes]
    if names := [str(c.label) for c in empty if c.target_share * audit.holdout_rows >= 1]:
        yield f"The holdout has no row of the class {listing(names)}, which chance can explain."


def few_positives(audit: Audit, positive: str) -> Iterator[str]:
    """The largest groups first, whatever their share of the holdout."""
    for level in _alone(audit):
        sizes = {c.group: c.train_rows for c in level.groups if c.holdout_rows >= FEW_ROWS}
        cells = [c for c in level.cells if c.label == positive and c.group in sizes]
        few = [c for c in cells if 0 < c.holdout_rows < _FEW_POSITIVES]
        if not (few := sorted(few, key=lambda cell: -sizes[cell.group])):
            continue
        first, rows = few[0], few[0].holdout_rows
        low, high = exact_interval(rows / 2, rows)
        others = [f"{quoted(c.group)} ({c.holdout_rows})" for c in few[1:_MOST_TOLD]]
        others += [f"{len(few) - _MOST_TOLD:,} more"] if len(few) > _MOST_TOLD else []
        yield (
            f"The holdout has {counted(rows, 'true case')} of {quoted(positive)} for "
            f"{named(level.attribute, [str(first.group)])}, too few to show its recall: a measured "
            f"50% could be {low:.0%} to {high:.0%}."
            + (f" So it is with {series(others)}." if others else "")
            + f" About {_ENOUGH_POSITIVES} would show it to within 20 points."
        )


def _alone(audit: Audit) -> tuple[Coverage, ...]:
    return audit.coverage[:-1] or audit.coverage
