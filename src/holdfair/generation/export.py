"""Writing images from a finished diffusion run."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from holdfair.core import process_group
from holdfair.core.checkpoints import load_weights
from holdfair.core.devices import best_device
from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.files import write_json
from holdfair.core.formats import VERSIONS, read_versioned
from holdfair.core.options import Location, SamplingOptions
from holdfair.core.progress import log
from holdfair.core.settings import Settings
from holdfair.core.structure import plain
from holdfair.generation.unet import build_unet, class_plan, generate
from holdfair.io.pixels import as_image
from holdfair.io.tables import write_table
from holdfair.runs.folder import WORK, require_same, staged
from holdfair.runs.run import WEIGHTS, Run

_RECORD = "samples.json"


def sample_images(
    run: Run | Location,
    count: int,
    *,
    out: Location,
    only_class: str | None = None,
    **options: Unpack[SamplingOptions],
) -> None:
    """Write PNG files, and a `samples.csv` that names them, as `holdfair sample` does.

    Args:
        run: A generator's run, or its folder.
        count: The number of images.
        out: The new folder for them.
        only_class: The one class to draw, from a conditional model.
        **options: `seed`, `solver`, `sampling_steps` and `temperature`.

    Returns:
        Nothing.

    Examples:
        >>> from PIL import Image
        >>> Path("greys").mkdir()
        >>> for grey in range(20):
        ...     Image.new("L", (8, 8), grey).save(f"greys/{grey}.png")
        >>> tiny = {"steps": 1, "width": 8, "samples": 20, "sampling_steps": 1}
        >>> run = hf.train_model("greys", "greys", out="run", model="unet", guide="uniform", **tiny)
        >>> hf.sample_images(run, 2, out="drawn")
    """
    run, folder = run if isinstance(run, Run) else Run.open(run), Path(out)
    shape, classes = run.record.encoding.image, run.record.encoding.classes
    if not run.record.settings.generates or shape is None:
        raise HoldfairError(f"{run.folder} holds a classifier. Use `holdfair predict` with it.")
    changes = {name: value for name, value in options.items() if value is not None}
    changes["samples"] = count
    settings = Settings.resolve(plain(run.record.settings) | changes, images=True)
    shares = run.metrics["class_shares"]
    if only_class is not None:
        if only_class not in classes:
            unlabelled = "It was trained without --label."
            remedy = suggestion(only_class, classes) if classes else unlabelled
            raise HoldfairError(f"The model has no class {only_class!r}. {remedy}")
        shares = {name: float(name == only_class) for name in classes}
    labels = class_plan(shares, settings.samples)

    unet = build_unet(shape.side, shape.channels, len(classes), settings)
    load_weights(unet, run.file(WEIGHTS))
    table = pd.DataFrame({"file": [f"{index:06}.png" for index in range(settings.samples)]})
    if labels is not None:
        table["label"] = pd.Categorical.from_codes(labels, classes)
    identity = {
        "weights": run.record.checksums[WEIGHTS],
        "class": only_class,
        "settings": plain(settings),
    }
    if process_group.from_first(lambda: _holds(folder, identity)):
        log.info("%s already holds these images.", folder)
        return
    with process_group.folder_of_first(staged(folder, _RECORD, identity)) as stage:
        chunks = generate(unet.eval().to(best_device()), shape, labels, settings, stage / WORK)
        for name, pixels in zip(table["file"], chain.from_iterable(chunks), strict=True):
            if process_group.rank() == 0:
                as_image(pixels).save(stage / name)
        write_table(table, stage / "samples.csv")
        write_json(stage / _RECORD, {"format": VERSIONS["samples"], "made_from": identity})


def _holds(folder: Path, identity: Mapping[str, Any]) -> bool:
    if is_finished := (folder / _RECORD).exists():
        stored = read_versioned(folder / _RECORD, "samples").get("made_from", {})
        require_same(folder, "set of images", stored, identity)
    return is_finished
