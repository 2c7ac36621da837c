"""A pretrained model's files, at one commit of the Hugging Face Hub or in a local folder.

Libraries get only the folder, so they make no requests. Given a Hub name, they would follow
`main`, mistake a failed request for a missing file, and ask a service to convert pickles.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path

from holdfair.core.errors import HoldfairError, first_line
from holdfair.core.fingerprint import file_digest, files_key, fingerprint
from holdfair.core.progress import log

# The Hub's client reads this when it is first imported, so it is imported only below.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

_SETTINGS = "*.json", "*.txt", "*.model", "*.spm", "*.codes", "*.jinja"
_WEIGHTS = "model.safetensors", "model.safetensors.index.json"
_SHARDS = "model*-of-*.safetensors"


@dataclass(frozen=True)
class Snapshot:
    """One version of a model, on this machine."""

    name: str
    folder: Path
    commit: str | None = None  # of a model from the Hub

    @cached_property
    def revision(self) -> str:
        """What a run records: the Hub's commit, or a digest of a local folder's weights."""
        return self.commit or fingerprint(*map(file_digest, _local(self.name, "*.safetensors")))

    @property
    def key(self) -> str:
        """A cache key. Unlike `revision`, it also changes with a local folder's settings."""
        return self.commit or local_key(self.name)

    def find(self, file: str) -> Path | None:
        """None only if the model is known to lack the file. A failed request is an error."""
        if (path := self.folder / file).is_file() or not self.commit:
            return path if path.is_file() else None
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        if try_to_load_from_cache(self.name, file, revision=self.commit) is not None:
            return None  # the cache has a note that the file is absent
        try:
            return Path(hf_hub_download(self.name, file, revision=self.commit))
        except Exception as error:  # the Hub's client lets its HTTP library's own errors through
            is_unanswered = isinstance(error, errors.LocalEntryNotFoundError)
            if isinstance(error, errors.EntryNotFoundError) and not is_unanswered:
                return None
            raise unavailable(self.name, file, error) from None

    def file(self, file: str) -> Path:
        if not (path := self.find(file)):
            raise unavailable(self.name, file, FileNotFoundError("There is no such file."))
        return path


def pinned(name: str, revision: str | None = None, *, weights: bool = True) -> Snapshot:
    """The model as it was at a recorded `revision`, or else as it is now.

    A model without safetensors weights is refused. With `weights=False`, only its settings and
    its tokenizer are fetched. The Hub is asked once in each process.
    """
    return _pinned(name, revision, weights, local_key(name))


@lru_cache(maxsize=16)
def _pinned(name: str, revision: str | None, weights: bool, version: str) -> Snapshot:
    if not Path(name).is_dir():
        folder = _downloaded(name, revision, weights)
        return Snapshot(name, folder, folder.name)
    snapshot = Snapshot(name, Path(name))
    if weights:
        _require_safetensors(name, [path.name for path in snapshot.folder.iterdir()])
    if revision and revision != snapshot.revision:
        raise HoldfairError(
            f"The weights in {name} are not those that this run was made with. Put those back, "
            "or train again into a new folder."
        )
    return snapshot


def _downloaded(name: str, revision: str | None, weights: bool) -> Path:
    """The commit's folder in the Hub's cache. Without an answer from the Hub, a cached one."""
    from huggingface_hub import HfApi, constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    # These files are downloaded last, so a cached commit that has one is complete.
    last = _WEIGHTS if weights else ("tokenizer_config.json",)
    try:
        info = HfApi().model_info(name, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except HFValidationError:
        raise unavailable(name, "the files", FileNotFoundError("No such folder.")) from None
    except Exception as error:
        for file in last:
            if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str):
                log.info("The Hub did not give %r, so its cached commit is used.", name)
                return Path(cached).parent
        raise unavailable(name, f"the commit {revision or 'main'}", error) from None
    files = [each.rfilename for each in info.siblings or () if "/" not in each.rfilename]
    if weights:
        _require_safetensors(name, files)
    patterns = (*_SETTINGS, _SHARDS) if weights else _SETTINGS
    wanted = [file for file in files if any(fnmatchcase(file, each) for each in patterns)]
    wanted = [file for file in wanted if file not in (*_WEIGHTS, *last)]
    wanted += [file for file in last if file in files]
    try:
        # Asking for `main` itself notes its commit in the cache, for use without a network.
        folder = Path(hf_hub_download(name, wanted[0], revision=revision)).parent
        if folder.name != (revision or info.sha):
            raise OSError("Its latest commit could not be confirmed. Try again.")
        for file in wanted:
            hf_hub_download(name, file, revision=folder.name)
    except Exception as error:
        raise unavailable(name, "the files", error) from None
    return folder


def _require_safetensors(name: str, files: Collection[str]) -> None:
    if not any(file in files for file in _WEIGHTS):
        raise HoldfairError(
            f"The model {name!r} has no model.safetensors. Pickled weights can run code, and are "
            "never loaded. Use a model with safetensors; `hf download NAME --local-dir DIR` "
            "copies one. If you trust this one, save it again with its own library."
        )


def unavailable(name: str, what: str, error: Exception) -> HoldfairError:
    return HoldfairError(
        f"Cannot get {what} of the model {name!r}: {first_line(error)}\n"
        "Check the name. Without a network, run `hf download NAME --local-dir DIR` on a "
        "machine that has one, copy DIR here, and give its path in place of the name."
    )


def local_key(name: str) -> str:
    """For a cache: it changes when the weights or the settings in a local folder do."""
    return files_key(_local(name, "*.safetensors", *_SETTINGS))


def _local(name: str, *patterns: str) -> list[Path]:
    """The matching files in a local folder, and in its module folders such as `2_Dense`."""
    within = (start + pattern for start in ("", "[0-9]*_*/") for pattern in patterns)
    return sorted(path for pattern in within for path in Path(name).glob(pattern))


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide the progress bar that transformers shows whenever it loads or saves a model."""
    from transformers.utils import logging

    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if had_bars:
            logging.enable_progress_bar()
