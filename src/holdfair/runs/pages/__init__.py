"""A run's verdict and sections, put together."""

from holdfair.core import process_group
from holdfair.core.files import write_text
from holdfair.core.verdict import Verdict
from holdfair.report.classifier import classifier_sections, decision_sections
from holdfair.report.html import write_page
from holdfair.report.page import Page
from holdfair.runs.measuring import current_metrics, with_holdout_caution
from holdfair.runs.pages.card import model_card
from holdfair.runs.pages.generator import generator_sections, generator_verdict, kinds_gallery
from holdfair.runs.pages.provenance import files_note, listed, platform, train_command
from holdfair.runs.pages.reference import reference_sections
from holdfair.runs.pages.story import story_of
from holdfair.runs.pages.training import reliance_sections, training_section
from holdfair.runs.run import CARD, REPORT, Run

_LABELS = {"plain": "on the given labels", "relabel": "on corrected labels"}


def run_page(run: Run) -> Page:
    record, settings = run.record, run.record.settings
    if settings.generates:
        kind, verdict = "An image generator", with_holdout_caution(generator_verdict(run), record)
        sections = generator_sections(run)
    else:
        metrics = current_metrics(run)
        kind, verdict = "A classifier", Verdict.from_dict(metrics["verdict"])
        sections = [*decision_sections(metrics), *classifier_sections(metrics)]
        sections += reliance_sections(run)
    seconds = ", ".join(f"{phase} {spent:.1f} s" for phase, spent in record.seconds.items())
    provenance = {"Fingerprints": listed(record.fingerprints), "Time": seconds}
    applied = record.reference.get("relabelling", {}).get("applied")
    usual = _LABELS["plain"] if settings.guide == "best" else f"with {settings.guide}"
    how = _LABELS.get(applied, usual)
    return Page(
        f"{kind}, group by group: {settings.model}, trained {how}",
        [
            *sections,
            *reference_sections(record.reference, kinds_gallery(run)),
            training_section(run),
        ],
        verdict,
        [train_command(run, run.folder.name)],
        files_note(run) | provenance | platform(run),
        story={} if settings.generates else story_of(run),
    )


def reported(run: Run) -> Run:
    """The run, once it has a report and, if it is a classifier, a model card."""
    if process_group.rank() == 0 and not (run.folder / REPORT).exists():
        page = run_page(run)
        if not (run.record.settings.generates or (run.folder / CARD).exists()):
            write_text(run.folder / CARD, model_card(run, page))
        write_page(page, run.folder / REPORT)
    return run
