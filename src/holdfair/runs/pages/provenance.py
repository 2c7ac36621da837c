"""How to make a result again."""

import shlex
from collections.abc import Iterator, Mapping

from holdfair.core.settings import BLEND, DEFAULT_ENCODER, FIT_ENCODER_SIZE, Settings
from holdfair.core.structure import plain
from holdfair.io.layout import Layout
from holdfair.model.trees import usual_rate
from holdfair.runs.run import Run, RunRecord

_IN_MEMORY = "Words in capitals stand for data that came from no file. Put files in their place."


def train_command(run: Run, out: str) -> str:
    record = run.record
    is_fit = record.settings.guide == "best" and "fit" in run.history
    settings = _departures(record, is_fit)
    named = _unsaved(run) | record.sources | {"label": record.sources.get("label", record.label)}
    words = ["holdfair", "fit" if is_fit else "train", *_flags(named)]
    data = {
        "group": [n for n in record.groups if n != record.label or len(record.groups) > 1],
        "positive": record.positive,
    }
    settings = {k: v for k, v in settings.items() if not is_fit or k != "guide"}
    if record.settings.model == BLEND:
        settings |= {"model": None, "quality": "best"}
    elif is_fit:  # without `fit`'s own choices, so that `--quality best` can be added
        settings = {k: v for k, v in settings.items() if k not in _implied_by_fit(record)}
    words += _flags(data | _columns(record.encoding.layout) | settings)
    words += _flags(vars(record.decision.rule) if record.decision else {})
    if framing := record.framing:
        words += _flags({k: v for k, v in vars(framing).items() if k != "class_names"})
        words += [word for pair in framing.class_names.items() for word in ("--class-name", *pair)]
    for old, new in record.encoding.layout.rename.items():
        words += ["--rename", old, new]
    return shlex.join([*words, "--out", out])


def files_note(run: Run) -> dict[str, str]:
    return {"Files": _IN_MEMORY} if _unsaved(run) else {}


def platform(run: Run) -> dict[str, str]:
    return {"Device": run.record.device, "Versions": listed(run.record.versions)}


def listed(entries: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in entries.items())


def _unsaved(run: Run) -> dict[str, str]:
    """A placeholder for each input that came from no file."""
    sources, used = run.record.sources, run.record.fingerprints
    drawn = ["holdout", "test"][: len(sources["split"].split(","))] if "split" in sources else []
    if "appeals" in sources or {"train", "truth"} <= sources.keys():  # both supply a holdout
        drawn.append("holdout")
    names = [name for name in ("train", "holdout", "test", "target") if name in used]
    return {name: name.upper() for name in names if name not in (*sources, *drawn)}


def _implied_by_fit(record: RunRecord) -> tuple[str, ...]:
    settings = record.settings
    if record.encoding.image:
        is_usual = settings.encoder == DEFAULT_ENCODER and settings.encoder_size
        size = ["encoder_size"] * (settings.encoder_size == FIT_ENCODER_SIZE)
        return ("model", "encoder", *size) if is_usual and settings.model == "linear" else ()
    usual = "linear" if record.encoding.layout.text or settings.encoder else "trees"
    return ("model",) if settings.model == usual else ()


def _departures(record: RunRecord, is_fit: bool) -> dict[str, object]:
    settings = record.settings
    deciding = {"model": settings.model, "steer": settings.steer}
    usual = plain(Settings.resolve(deciding, images=False))
    usual["steer"] = Settings.steer
    if is_fit and settings.model == "trees":
        usual["learning_rate"] = usual_rate(record.training_rows)
    always = {"guide", "model", "seed"} | {"steps"} & {*settings.declared.reads}
    return {k: v for k, v in plain(settings).items() if k in always or v != usual.get(k)}


def _columns(layout: Layout) -> dict[str, object]:
    given = {name: value for name, value in vars(layout).items() if value and name != "rename"}
    bands = [f"{name}={','.join(map(str, edges))}" for name, edges in layout.band.items()]
    given["type"] = [f"{name}={kind}" for name, kind in given.pop("types", {}).items()]
    return given | {"columns": ",".join(layout.columns) or None, "band": bands}


def _flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif value is not None:
            for each in value if isinstance(value, list | tuple) else [value]:
                yield from (f"--{flag}", str(each))
