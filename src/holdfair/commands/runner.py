"""From a job to a finished run folder."""

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from holdfair.core import process_group
from holdfair.core.errors import HoldfairError
from holdfair.core.files import write_json
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import read_json
from holdfair.core.progress import log
from holdfair.core.settings import Objective, Settings
from holdfair.core.structure import plain, structure
from holdfair.guided.guides import shipped_guides
from holdfair.guided.job import Job
from holdfair.guided.references.fitting import reference_for
from holdfair.guided.trainer import event_writer
from holdfair.metrics.classification import scalars_of
from holdfair.model.encoders import EncoderRecipe
from holdfair.runs.deciding import decide_again
from holdfair.runs.folder import WORK, require_same, staged
from holdfair.runs.reference import Reference
from holdfair.runs.run import METRICS, RECORD, REFERENCE, Run

_BENCHES = {
    Objective.CLASSES: "guided.classification:Classification",
    Objective.IMAGES: "generation.diffusion:Diffusion",
}


def bench_type(settings: Settings) -> Any:
    """What trains this model, and predicts with it."""
    model = settings.declared
    name = _BENCHES[model.objective] if model.in_steps else "guided.weighted:Weighted"
    return resolve_name(f"holdfair.{name}")


def run_job(
    job: Job, folder: Path, saved_reference: Path | None = None, events: Path | None = None
) -> Run:
    """Train, or go on training, unless the folder already holds this very run."""
    identity, is_first = plain(job.identity), process_group.rank() == 0
    if process_group.from_first(lambda: _holds(folder, identity, saved_reference)):
        log.info("%s already holds this run.", folder)
        if job.deciding:
            process_group.from_first(lambda: decide_again(Run.open(folder), job.deciding))
    else:
        with (
            process_group.folder_of_first(staged(folder, RECORD, identity)) as stage,
            event_writer(events if is_first else None) as write,
        ):
            recipe = process_group.from_first(lambda: _encoder_recipe(job, stage / WORK))
            job = replace(job, encoder_recipe=recipe)
            saved = saved_reference or stage / WORK / REFERENCE
            outcome = bench_type(job.settings)(job, saved, stage / WORK).train(stage, write)
            if is_first:
                outcome.save(job, stage)
            if write:
                final = scalars_of(read_json(stage / METRICS))
                write(job.settings.steps, {f"test/{name}": value for name, value in final.items()})
    return process_group.from_first(lambda: Run.open(folder))


def score_job(job: Job, work: Path | None = None) -> Reference:
    if job.guide.reference_kind is None:
        able = " or ".join(name for name, guide in shipped_guides().items() if guide.reference_kind)
        raise HoldfairError(f"The guide {job.settings.guide!r} gives rows no score. Use {able}.")
    return reference_for(job, job.guide.reference_kind, work=work)


def _encoder_recipe(job: Job, work: Path) -> EncoderRecipe | None:
    """An unfinished run goes on with the features that it began with."""
    if job.encoder is None or job.encoder_recipe:
        return job.encoder_recipe
    note = work / ".encoder.json"
    if any(work.glob("[!.]*")):
        return structure(read_json(note), EncoderRecipe, note) if note.exists() else EncoderRecipe()
    write_json(note, plain(recipe := job.own_recipe()))
    return recipe


def _holds(folder: Path, identity: dict[str, Any], reference: Path | None) -> bool:
    """Whether the folder holds this run, finished. Any other finished run is refused."""
    if not (folder / RECORD).exists():
        return False
    stored = plain((run := Run.open(folder)).record)
    require_same(folder, "run", {key: stored[key] for key in identity}, identity)
    for name in run.record.checksums:
        run.file(name)
    if reference and reference.exists() and (folder / REFERENCE).exists():
        was, now = (fingerprint(Reference.load(each).values) for each in (folder, reference))
        require_same(folder, "run", {"reference": was}, {"reference": now})
    return True
