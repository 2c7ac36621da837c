"""The report of whatever a folder holds: a study, a run, or several runs."""

from pathlib import Path

from holdfair.audit.page import audit_sections
from holdfair.audit.result import audit_verdict
from holdfair.core.errors import HoldfairError, counted
from holdfair.core.formats import read_json
from holdfair.core.options import Location
from holdfair.metrics.wording import series
from holdfair.report.html import write_page
from holdfair.report.page import Page, Section
from holdfair.runs import run as run_files
from holdfair.runs.pages import run_page
from holdfair.runs.pages.provenance import listed, platform
from holdfair.runs.run import Run
from holdfair.study.grid import Grid, Study, sibling_grid
from holdfair.study.recipe import Recipe
from holdfair.study.report.classifiers import classifiers_section, forecast_section
from holdfair.study.report.generators import generators_section
from holdfair.study.report.methods import compares_methods, methods_section, variants_section
from holdfair.study.report.verdict import siblings_page, study_verdict

_SEEDS_NOTE = (
    "Arms are paired: within a seed they share the training pool, the initial weights and the test "
    "rows. Ranges in brackets are 95% intervals over seeds. They cover the draws and the training, "
    "and hold the test rows fixed."
)


def write_report(folder: Location) -> Path:
    """Write the report of a run, a study or a folder of runs, as `holdfair report` does.

    Args:
        folder: The folder to report on, and to write in.

    Returns:
        The page's path.

    Examples:
        >>> run = hf.fit_model(people, checks, model="linear", out="run", **columns)
        >>> hf.write_report("run").name
        'report.html'
    """
    write_page(page_of(Path(folder)), report := Path(folder, run_files.REPORT))
    return report


def page_of(folder: Path) -> Page:
    if (folder / run_files.STUDY_RECORD).is_file():
        return study_page(Study.open(folder))
    if (folder / run_files.RECORD).is_file():
        return run_page(Run.open(folder))
    if grid := sibling_grid(folder):
        return siblings_page(grid, folder)
    raise HoldfairError(
        f"{folder} holds no finished run and no study. "
        "Give a folder that `holdfair train` or `holdfair study` wrote."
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
        verdict = verdict.led_by(note, f"Carry on with: {study.record.command}")
    commands = [study.record.command] if study.record.command else []
    provenance = _design(recipe) | platform(grids[0].every_run[0])
    title = f"Study: {recipe.name}"
    return Page(title, sections, verdict, commands, provenance, recipe.description)


def _design(recipe: Recipe) -> dict[str, str]:
    experiments = recipe.experiments.values()
    sizes = dict.fromkeys(f"{(each.data or recipe.data).holdout_rows:,}" for each in experiments)
    own = [f"in “{each.title}”, {listed(each.settings)}" for each in experiments if each.settings]
    return {
        "Data": f"{recipe.data.credit} Holdouts have {series(list(sizes))} rows.".strip(),
        "Settings": "; ".join(filter(None, [listed(recipe.settings), *own])),
        "Seeds": f"{', '.join(map(str, recipe.seeds))}. {_SEEDS_NOTE}",
    }


def _experiment_sections(study: Study, grid: Grid) -> list[Section]:
    """In the order of events: audit and forecast, harm, the forecast's test, and repair."""
    if grid.every_run[0].record.settings.generates:
        return [generators_section(grid)]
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
    sections += [classifiers_section(grid.without_variants), *forecast_section(grid, audits)]
    if any(arm.variant for arm in grid.runs):
        sections.append(variants_section(grid, f"{grid.experiment.title}: the remedies"))
    return sections
