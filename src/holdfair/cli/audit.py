from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from holdfair.cli import options
from holdfair.cli.outputs import print_json
from holdfair.core.errors import HoldfairError

if TYPE_CHECKING:
    from holdfair.audit.result import Region
    from holdfair.data.rows import Rows

CHECK_FAILED = 3
_RECORD = "audit.json"


@click.command()
@options.data
@click.option("--test", type=options.PATH, help="Test rows, to check for leaks.")
@click.option("--entity", metavar="COL", help="A column of ids that must each stay in one split.")
@click.option("--forecast", is_flag=True, help="Predict each group's change in TPR. Needs --label.")
@click.option("--regions", is_flag=True, help="Look for gaps that no group column names.")
@click.option("--check", is_flag=True, help="Exit with status 3 if there is any finding.")
@options.as_json
@options.out("A folder for report.html and audit.json.", required=False)
@options.model
def audit(
    train: Path,
    holdout: Path | None,
    label: str | None,
    groups: tuple[str, ...],
    positive: str | None,
    target: str,
    images: Path | None,
    test: Path | None,
    entity: str | None,
    forecast: bool,
    regions: bool,
    check: bool,
    as_json: bool,
    out: Path | None,
    **settings: Any,
) -> None:
    """Check whom a holdout leaves out, before training.

    --model and the flags after it describe the run to forecast. --regions also uses --encoder.
    """
    from holdfair.audit import audit_holdout
    from holdfair.data.reading import read_rows

    if holdout is None:
        raise HoldfairError("There is no holdout to audit. Name it with --holdout.")
    if not (label or groups or regions):
        raise HoldfairError("Name what to count with --group or --label, or else use --regions.")
    if out and not (out / _RECORD).exists():
        from holdfair.results.folder import require_unused

        require_unused(out)
    rows, held = read_rows(train, "train", images), read_rows(holdout, "holdout", images)
    tested = read_rows(test, "test", images) if test else None
    result = audit_holdout(
        rows, held, label=label, group=groups, target=target, entity=entity, test=tested
    )
    if entity and rows.find(entity) not in map(rows.find, groups):  # an id is no input
        rows, held = (replace(r, table=r.table.drop(columns=r.find(entity))) for r in (rows, held))
    if forecast:
        from holdfair.training.forecast import with_forecast
        from holdfair.training.inputs import job_of

        job = job_of({"train": rows, "holdout": held}, settings, label, groups, positive, target)
        result = with_forecast(result, job)
    examples = None
    if regions:
        found, examples = _regions(rows, held, label, groups, settings["encoder"])
        result = result.with_regions(found)
    _present(result.to_dict(), examples, as_json, out)
    if check and not result.passed:
        click.get_current_context().exit(CHECK_FAILED)


def _regions(
    train: "Rows", holdout: "Rows", label: str | None, groups: Sequence[str], encoder: str | None
) -> tuple[tuple["Region", ...], Any]:
    """The regions, and the table or the pixels that their examples are in."""
    import numpy as np

    from holdfair.audit.regions import uncovered_regions
    from holdfair.core.settings import DEFAULT_ENCODER, Settings
    from holdfair.data.encoding import Encoding

    encoder = encoder or (DEFAULT_ENCODER if train.pictures else None)
    encoding = Encoding.fit(train, label, groups, Settings(encoder=encoder))
    ours, theirs = encoding.apply(train), encoding.apply(holdout)
    examples = ours.source if ours.holds_images else train.table
    if encoder:
        from holdfair.training.features import embedded

        ours, theirs = embedded(ours, encoder), embedded(theirs, encoder)
    labels = [np.array(s.classes)[s.labels] if label else None for s in (ours, theirs)]
    return uncovered_regions(ours.source, theirs.source, *labels, angular=bool(encoder)), examples


def _present(document: dict[str, Any], examples: Any, as_json: bool, out: Path | None) -> None:
    from holdfair.core.files import write_json
    from holdfair.report.audit import audit_sections
    from holdfair.report.page import Page
    from holdfair.report.terminal import print_page

    page = Page("Holdout audit", audit_sections(document, examples))
    if as_json:
        print_json(document)
    else:
        print_page(page)
    if out:
        from holdfair.report.html import write_page

        write_json(out / _RECORD, document)
        write_page(page, out / "report.html")
        click.echo(f"\nReport: {out / 'report.html'}", err=as_json)
