"""The report of whatever a folder holds: a study, a run, or several runs."""

from pathlib import Path

from holdfair.core.errors import HoldfairError
from holdfair.core.options import Location
from holdfair.report.html import write_page
from holdfair.report.page import Page
from holdfair.runs import run as run_files
from holdfair.runs.pages import run_page
from holdfair.runs.run import Run
from holdfair.study import stored as study_files
from holdfair.study.grid import sibling_grid
from holdfair.study.pages import study_page
from holdfair.study.pages.siblings import siblings_page
from holdfair.study.stored import Study


def write_report(folder: Location) -> Path:
    """Write the report of a run, a study or a folder of runs, as `holdfair report` does."""
    write_page(page_of(Path(folder)), report := Path(folder, run_files.REPORT))
    return report


def page_of(folder: Path) -> Page:
    if (folder / study_files.RECORD).is_file():
        return study_page(Study.open(folder))
    if (folder / run_files.RECORD).is_file():
        return run_page(Run.open(folder))
    if grid := sibling_grid(folder):
        return siblings_page(grid, folder)
    raise HoldfairError(
        f"{folder} holds no finished run and no study. "
        "Give a folder that `holdfair train` or `holdfair study` wrote."
    )
