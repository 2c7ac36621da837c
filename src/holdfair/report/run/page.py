"""A run's verdict and sections, put together."""

from dataclasses import replace

from holdfair.report.page import Page, Tone, Verdict
from holdfair.report.provenance import files_note, listed, platform, train_command
from holdfair.report.reference import reference_sections
from holdfair.report.run.classifier import classifier_sections
from holdfair.report.run.classifier_verdict import classifier_verdict
from holdfair.report.run.generator import generator_sections
from holdfair.report.run.generator_verdict import generator_verdict
from holdfair.report.run.training import training_section
from holdfair.results.run import Run

_LABELS = {"plain": "on the given labels", "relabel": "on corrected labels"}


def run_page(run: Run) -> Page:
    record, settings = run.record, run.record.settings
    if settings.generates:
        kind, verdict = "An image generator", generator_verdict(run)
        sections = generator_sections(run)
    else:
        kind, verdict = "A classifier", classifier_verdict(run)
        sections = classifier_sections(run.metrics)
    seconds = ", ".join(f"{phase} {spent:.1f} s" for phase, spent in record.seconds.items())
    provenance = {"Fingerprints": listed(record.fingerprints), "Time": seconds}
    applied = record.reference.get("relabelling", {}).get("applied")
    how = _LABELS.get(applied, f"with {settings.guide}")
    return Page(
        f"{kind}, group by group: {settings.model} trained {how}",
        [*sections, *reference_sections(record.reference), training_section(run)],
        with_caution(verdict, run),
        [train_command(run, run.folder.name)],
        files_note(run) | provenance | platform(run),
    )


def with_caution(verdict: Verdict, run: Run) -> Verdict:
    if run.record.evaluated_on == "test":
        return verdict
    caution = (
        "There were no test rows, so these figures come from the holdout. They flatter a model "
        "that the holdout steered, and say nothing of groups that it lacks."
    )
    action = "Train again with --test, to measure on rows that steered nothing."
    tone = Tone.UNCLEAR if verdict.tone is Tone.CLEAR else verdict.tone
    return replace(verdict, tone=tone).led_by(caution, action)
