"""A model's weights on disk, and a run's position, from which it goes on exactly."""

import json
import shutil
import time
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from holdfair.core import process_group
from holdfair.core.errors import HoldfairError
from holdfair.core.files import atomic
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import VERSIONS, check_format

Parts = dict[str, dict[str, Tensor]]

_LEAST_SECONDS_APART = 20.0
_MOST_SHARE_OF_TIME = 0.02
_SECONDS_WORTH_KEEPING = 2.0


def save_weights(model: nn.Module, path: Path) -> None:
    # safetensors takes no channels-last tensors.
    save_tensors({name: tensor.contiguous() for name, tensor in model.state_dict().items()}, path)


def save_tensors(
    tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None
) -> None:
    try:
        save_file(tensors, path, metadata)
        share_like_other_files(path)
    except SafetensorError as error:
        raise OSError(f"Cannot write in {path.parent}: {error}") from None


def share_like_other_files(path: Path) -> None:
    """Give a file the usual permissions. safetensors leaves it readable only by its owner."""
    (ordinary := path.with_name(f".{uuid4().hex}")).touch()
    try:
        shutil.copymode(ordinary, path)
    finally:
        ordinary.unlink()


def load_weights(model: nn.Module, path: Path) -> None:
    try:
        model.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise HoldfairError(
            f"{path} is damaged, or belongs to another model ({str(error)[:200]}). "
            "Restore it, or train again."
        ) from None


class Checkpoint:
    """One file, replaced whole. The caller may keep JSON in `notes`, and tensors in `kept`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: dict[str, Any] = {}
        self.kept: dict[str, Tensor] = {}
        self._begun = time.monotonic()
        self._due = self._begun + _LEAST_SECONDS_APART

    def is_due(self, *, at_end: bool) -> bool:
        now = time.monotonic()
        if at_end and (now - self._begun > _SECONDS_WORTH_KEEPING or self.path.exists()):
            return True
        return now >= self._due

    def save(self, parts: Parts) -> None:
        started = time.monotonic()
        tensors = {
            f"{part}/{name}": tensor.detach().cpu().contiguous()
            for part, named in (parts | {"kept": self.kept}).items()
            for name, tensor in named.items()
        }
        header = {"format": VERSIONS["checkpoint"], "notes": self.notes}
        header["sum"] = _checksum(tensors, self.notes)
        with atomic(self.path) as scratch:
            save_tensors(tensors, scratch, {"holdfair": json.dumps(header)})
        now = time.monotonic()
        self._due = now + max(_LEAST_SECONDS_APART, (now - started) / _MOST_SHARE_OF_TIME)

    def load(self) -> Parts:
        """The saved parts, which are empty if the run is new."""
        notes, tensors = process_group.from_first(self._read)
        parts: Parts = {}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        self.notes.update(notes)
        self.kept.update(parts.pop("kept", {}))
        return parts

    def _read(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        if not self.path.exists():
            return {}, {}
        remedy = "Delete it, and that part of the run will start over."
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads(file.metadata()["holdfair"])
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise HoldfairError(f"{self.path} is damaged ({error}). {remedy}") from None
        check_format(header, "checkpoint", self.path)
        if header.get("sum") != _checksum(tensors, header.get("notes")):
            raise HoldfairError(f"{self.path} has the wrong checksum. {remedy}")
        return header["notes"], tensors


def checkpoints_in(stem: Path | None) -> Iterator[Checkpoint | None]:
    """One for each fit in turn. A resumed run asks for the same fits in the same order."""
    return (Checkpoint(Path(f"{stem}-{turn}.safetensors")) if stem else None for turn in count())


def _checksum(tensors: Mapping[str, Tensor], notes: Any) -> str:
    filled = (tensors[name] for name in sorted(tensors) if tensors[name].numel())
    in_order = (tensor.reshape(-1).view(torch.uint8).numpy() for tensor in filled)
    return fingerprint(notes, sorted(tensors), *in_order)
