"""The whole report of a run, a folder of runs or a study."""

import shlex
from dataclasses import replace
from pathlib import Path

from holdfair.core.errors import HoldfairError, counted
from holdfair.core.formats import read_json
from holdfair.report.audit import audit_sections
from holdfair.report.audit_verdict import audit_verdict
from holdfair.report.classification import classification_section
from holdfair.report.forecast import forecast_section
from holdfair.report.generation import generation_section
from holdfair.report.methods import compares_methods, methods_section
from holdfair.report.page import Page, Section, Tone, Verdict
from holdfair.report.provenance import FILES_NOTE, listed, platform, train_command
from holdfair.report.rate_verdict import classifier_verdict
from holdfair.report.rates import rate_sections
from holdfair.report.reference import reference_sections
from holdfair.report.sample_verdict import generator_verdict
from holdfair.report.samples import sample_sections
from holdfair.report.sibling_verdict import sibling_verdict
from holdfair.report.study_verdict import study_verdict
from holdfair.report.training import training_section
from holdfair.report.variants import variants_section
from holdfair.report.wording import series
from holdfair.results import run as run_files
from holdfair.results import study as study_files
from holdfair.results.grid import Grid
from holdfair.results.run import Run
from holdfair.results.siblings import sibling_grid
from holdfair.results.study import Study

_SEEDS_NOTE = (
    "Arms are paired: within a seed they share the training pool, the initial weights and the test "
    "rows. Ranges in brackets are 95% intervals over seeds. They cover the draws and the training, "
    "and hold the test rows fixed."
)


def page_of(folder: Path) -> Page:
    if (folder / study_files.RECORD).is_file():
        return study_page(Study.open(folder))
    if (folder / run_files.RECORD).is_file():
        return run_page(Run.open(folder))
    if grid := sibling_grid(folder):
        return _siblings_page(grid, folder)
    raise HoldfairError(
        f"{folder} holds no finished run and no study. "
        "Give a folder that `holdfair train` or `holdfair study` wrote."
    )


def run_page(run: Run) -> Page:
    record, settings = run.record, run.record.settings
    if settings.generates:
        kind, verdict, sections = "An image generator", generator_verdict(run), sample_sections(run)
    else:
        kind, verdict, sections = (
            "A classifier",
            classifier_verdict(run),
            rate_sections(run.metrics),
        )
    seconds = ", ".join(f"{phase} {spent:.1f} s" for phase, spent in record.seconds.items())
    return Page(
        f"{kind}, group by group: {settings.model} trained with {settings.guide}",
        [*sections, *reference_sections(record.reference), training_section(run)],
        _with_caution(verdict, run),
        [train_command(run, run.folder.name)],
        {
            "Files": FILES_NOTE,
            "Fingerprints": listed(record.fingerprints),
            "Time": seconds,
            **platform(run),
        },
    )


def _with_caution(verdict: Verdict, run: Run) -> Verdict:
    if run.record.evaluated_on == "test":
        return verdict
    caution = (
        "There were no test rows, so these figures come from the holdout. They flatter a model "
        "that the holdout steered, and say nothing of groups that it lacks."
    )
    return replace(
        verdict,
        tone=Tone.UNCLEAR if verdict.tone is Tone.CLEAR else verdict.tone,
        reasons=[caution, *verdict.reasons],
        actions=[
            "Train again with --test, to measure on rows that steered nothing.",
            *verdict.actions,
        ],
    )


def _siblings_page(grid: Grid, folder: Path) -> Page:
    runs = [run for by_seed in grid.runs.values() for run in by_seed.values()]
    name = folder.resolve().name
    commands = [train_command(run, f"{name}/{run.folder.name}") for run in runs]
    return Page(
        "Training runs compared",
        [variants_section(grid, grid.experiment.title)],
        _with_caution(sibling_verdict(grid), runs[0]),
        [*commands, shlex.join(["holdfair", "report", name])],
        {"Files": FILES_NOTE, **platform(runs[0])},
    )


def study_page(study: Study) -> Page:
    recipe, trials = study.record.recipe, study.record.trials
    grids = [Grid.of(study, name) for name in recipe.experiments]
    grids = [grid for grid in grids if grid.without_variants.runs]
    if not grids:
        raise HoldfairError(
            f"No run in {study.folder} has finished. Carry on with: {study.record.command}"
        )
    sections = [section for grid in grids for section in _experiment_sections(study, grid)]
    verdict = study_verdict(grids)
    if waiting := {trial.run for trial in trials if not study.is_finished(trial)}:
        note = f"This study is unfinished, with {counted(len(waiting), 'run')} still to do."
        verdict = replace(
            verdict,
            reasons=[note, *verdict.reasons],
            actions=[f"Carry on with: {study.record.command}", *verdict.actions],
        )
    held = (f"{(each.data or recipe.data).holdout_rows:,}" for each in recipe.experiments.values())
    sizes = list(dict.fromkeys(held))
    provenance = {
        "Data": f"{recipe.data.credit} Holdouts have {series(sizes)} rows.".strip(),
        "Settings": listed(recipe.settings),
        "Seeds": f"{', '.join(map(str, recipe.seeds))}. {_SEEDS_NOTE}",
        **platform(grids[0].any_run),
    }
    commands = [study.record.command] if study.record.command else []
    return Page(
        f"Study: {recipe.name}", sections, verdict, commands, provenance, recipe.description
    )


def _experiment_sections(study: Study, grid: Grid) -> list[Section]:
    """In the order of events: audit and forecast, harm, the forecast's test, and repair."""
    if grid.any_run.record.settings.generates:
        return [generation_section(grid)]
    if compares_methods(grid):
        return [methods_section(grid)]
    audits = {
        trial: read_json(study.audit_of(trial))
        for trial in study.audited
        if trial.arm in grid.runs and study.audit_of(trial).exists()
    }
    sections = []
    if audits:
        shown = max(audits, key=lambda trial: len(audits[trial]["findings"]))
        verdict, (coverage, *_) = audit_verdict(audits[shown]), audit_sections(audits[shown])
        findings = [" ".join([verdict.headline, *verdict.reasons]), *coverage.findings]
        title = f"Before training: an audit of the {shown.arm.holdout} holdout, seed {shown.seed}"
        sections.append(Section(title, findings, coverage.evidence))
    sections += [classification_section(grid.without_variants), *forecast_section(grid, audits)]
    if any(arm.variant for arm in grid.runs):
        sections.append(variants_section(grid, f"{grid.experiment.title}: the remedies"))
    return sections
