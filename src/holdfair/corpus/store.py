"""Passes over a corpus, locally or on Ray. Each block's result is stored, so a run can resume."""

import io
import logging
import os
import shutil
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, counted, optional, suggestion
from holdfair.core.files import atomic, cache_folder
from holdfair.core.formats import VERSIONS
from holdfair.core.progress import log, progress
from holdfair.corpus import reading
from holdfair.corpus.reading import Block, Corpus
from holdfair.corpus.texts import Arrays

BlockId = tuple[int, int]
Work = Callable[[Block], Arrays]
Results = Iterator[tuple[BlockId, bytes]]  # as .npz content, in any order

_MOST_READERS = 16  # of one shard; each has to read all of it


@dataclass(frozen=True)
class LocalEngine:
    """This process reads, and the others parse and score."""

    workers: int

    def run(
        self, work: Work, corpus: Corpus, fields: Sequence[str], done: Collection[BlockId]
    ) -> Results:
        blocks = (pair for pair in corpus.blocks(fields) if pair[0] not in done)
        is_small = sum(shard.size for shard in corpus.shards) < 4 * reading.BLOCK_BYTES
        pool = joblib.Parallel(1 if is_small else self.workers, return_as="generator", batch_size=1)
        yield from pool(joblib.delayed(_packed)(work, *pair) for pair in blocks)


@dataclass(frozen=True)
class RayEngine:
    """Each task reads a shard for itself, and takes every so many of its blocks."""

    ray: Any
    gpus: int

    def run(
        self, work: Work, corpus: Corpus, fields: Sequence[str], done: Collection[BlockId]
    ) -> Results:
        cores = self.ray.cluster_resources().get("CPU", 0)  # a cluster may scale up from none
        total = sum(shard.size for shard in corpus.shards)
        parts = [
            {"shard": number, "first": first, "step": step}
            for number, shard in enumerate(corpus.shards)
            for step in [int(np.clip(round(cores * shard.size / max(total, 1)), 1, _MOST_READERS))]
            for first in range(step)
        ]
        shared = self.ray.put((work, corpus, fields, done))
        tasks = self.ray.data.from_items(parts, override_num_blocks=len(parts))
        results = tasks.flat_map(_on_ray, fn_args=[[shared]], num_gpus=self.gpus)
        for row in results.iter_rows():
            if row["refusal"]:
                raise HoldfairError(row["refusal"])
            yield (int(row["shard"]), int(row["block"])), row["content"]


Engine = LocalEngine | RayEngine


@contextmanager
def engine_named(
    name: str, workers: int | None, address: str | None, is_neural: bool
) -> Iterator[Engine]:
    if name not in ("local", "ray"):
        raise HoldfairError(f"There is no engine {name!r}. {suggestion(name, ['local', 'ray'])}")
    if name == "local":
        if address:
            raise HoldfairError("--ray-address is for Ray. Add --engine ray.")
        # A neural scorer in one process already uses every core.
        yield LocalEngine(1 if is_neural else workers or joblib.cpu_count())
        return
    from holdfair.study.ray_engine import ray_engine

    # Otherwise Ray Data queries a Prometheus server for its usage reports.
    os.environ.setdefault("RAY_DATA_USAGE_DISABLED", "1")
    with ray_engine(address, workers, 1) as cluster:
        context = optional("ray.data", "ray", "--engine ray").DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.target_max_block_size = 1 << 20  # so that results are stored as they come
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        has_gpus = is_neural and cluster.ray.cluster_resources().get("GPU")
        yield RayEngine(cluster.ray, 1 if has_gpus else 0)


def _packed(work: Work, name: BlockId, block: Block) -> tuple[BlockId, bytes]:
    np.savez(content := io.BytesIO(), **work(block))  # type: ignore[arg-type]
    return name, content.getvalue()


def _on_ray(part: dict[str, int], shared: list[Any]) -> Iterator[dict[str, Any]]:
    import ray

    work, corpus, fields, done = ray.get(shared[0])
    shard, first, step = (int(part[name]) for name in ("shard", "first", "step"))
    try:
        for at, block in islice(enumerate(corpus.shards[shard].blocks(fields)), first, None, step):
            if (shard, at) not in done:
                _, content = _packed(work, (shard, at), block)
                yield {"shard": shard, "block": at, "content": content, "refusal": ""}
    except (HoldfairError, OSError) as error:
        yield {"shard": shard, "block": -1, "content": b"", "refusal": str(error)}


@dataclass(frozen=True)
class Parts:
    """One .npz file for each block, in the corpus's order."""

    paths: Sequence[Path]

    def each(self, name: str) -> Iterator[NDArray[Any]]:
        for path in self.paths:
            with np.load(path) as stored:
                yield stored[name]

    def column(self, name: str) -> NDArray[Any]:
        return np.concatenate(list(self.each(name)))


@dataclass(frozen=True)
class Store:
    folder: Path
    engine: Engine

    def through(
        self,
        title: str,
        work: Work,
        corpus: Corpus,
        fields: Sequence[str],
        blocks: int | None = None,
    ) -> Parts:
        """Work on each block that an earlier run did not get to."""
        folder = self.folder / title.lower().replace(" ", "-")
        done = {_block_id(path): path for path in folder.glob("[0-9]*.npz") if _is_whole(path)}
        if done:
            log.info("%s: an earlier run did %s.", title, counted(len(done), "block"))
        with progress(title, blocks and blocks - len(done), "block") as bar:
            for name, content in self.engine.run(work, corpus, fields, frozenset(done)):
                done[name] = folder / f"{name[0]}-{name[1]}.npz"
                with atomic(done[name]) as scratch:
                    scratch.write_bytes(content)
                bar.update()
        return Parts([done[name] for name in sorted(done)])


@contextmanager
def store_for(key: str | None, engine: Engine) -> Iterator[Store]:
    """A store that is deleted on success. With a key, it survives a failure, for resuming."""
    (root := cache_folder("selection")).mkdir(parents=True, exist_ok=True)
    if key is None:
        with TemporaryDirectory(dir=root) as scratch:
            yield Store(Path(scratch), engine)
        return
    folder = root / f"{key}.v{VERSIONS['selection']}"
    with FileLock(f"{folder}.lock"):
        yield Store(folder, engine)
        shutil.rmtree(folder)


def _block_id(path: Path) -> BlockId:
    shard, block = path.stem.split("-")
    return int(shard), int(block)


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
