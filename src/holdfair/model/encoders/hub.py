"""An encoder's files, from the Hugging Face Hub or a local folder."""

from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from holdfair.core.errors import HoldfairError
from holdfair.core.fingerprint import files_key
from holdfair.core.formats import read_json


class MissingFileError(HoldfairError):
    """An encoder lacks one of its files."""


def fetch(name: str, file: str) -> Path:
    try:
        if Path(name).is_dir():
            return (Path(name) / file).resolve(strict=True)
        return Path(hf_hub_download(name, file))
    except (EntryNotFoundError, FileNotFoundError) as error:
        raise MissingFileError(unavailable(name, file, error)) from None
    except Exception as error:  # the Hub client lets its HTTP library's own errors through
        raise HoldfairError(unavailable(name, file, error)) from None


def optional_json(name: str, file: str) -> Any:
    """Empty, if the encoder has no such file."""
    try:
        return read_json(fetch(name, file))
    except MissingFileError:
        return {}


def unavailable(name: str, what: str, error: Exception) -> str:
    cause = (str(error).strip() or repr(error)).splitlines()[0]
    return (
        f"Cannot get {what} of the encoder {name!r}: {cause}\n"
        "Check the name. Without a network, run `hf download NAME --local-dir DIR` on a "
        "machine that has one, copy DIR here, and give its path in place of the name."
    )


def local_key(name: str) -> str:
    """For a cache: it changes when the weights or the settings in a local folder do."""
    patterns = "*.safetensors", "*.json", "[0-9]*_*/*.safetensors", "[0-9]*_*/*.json"
    return files_key(sorted(path for pattern in patterns for path in Path(name).glob(pattern)))
