"""Runs spread over a Ray cluster."""

import logging
import os
import site
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from holdfair.core.errors import HoldfairError, counted, optional
from holdfair.core.files import cache_folder, write_text
from holdfair.core.progress import log

if TYPE_CHECKING:  # the engines need torch, and `holdfair select` joins a cluster without it
    from holdfair.study.engines import Outcomes, WorkItem

_LOOPBACK = "127.0.0.1"


@dataclass
class RayEngine:
    ray: Any
    most_at_once: int | None
    runs_per_gpu: int
    _shared: dict[int, Any] = field(default_factory=dict)

    def run(self, items: Sequence["WorkItem"], *, apart: bool) -> "Outcomes":
        """A Ray worker's crash fails its own item alone, so items are always apart."""
        gpus = 1 / self.runs_per_gpu if self.ray.cluster_resources().get("GPU") else 0
        attempt = self.ray.remote(num_cpus=1, num_gpus=gpus, max_retries=0)(_attempt)
        waiting = list(reversed(items))
        running: dict[Any, WorkItem] = {}
        while waiting or running:
            while waiting and len(running) < (self.most_at_once or len(items)):
                item = waiting.pop()
                light = replace(item, job=item.job.with_arrays(self._in_store))
                running[attempt.remote(light)] = item
            [ended], _ = self.ray.wait(list(running))
            try:
                failure = self.ray.get(ended)
            except self.ray.exceptions.RayError as error:
                failure = f"Ray lost it: {str(error).strip().splitlines()[-1]}"
            yield running.pop(ended), failure

    def _in_store(self, source: Any) -> Any:
        """Put an array in Ray's store once, so that all the runs on a node read one copy."""
        if id(source) not in self._shared:
            plain = np.asarray(source) if isinstance(source, np.memmap) else source
            self._shared[id(source)] = self.ray.put(plain)
        return self._shared[id(source)]


@contextmanager
def ray_engine(address: str | None, workers: int | None, runs_per_gpu: int) -> Iterator[RayEngine]:
    """Join the cluster at `address` or RAY_ADDRESS, or start one that stays on this machine."""
    address = address or os.environ.get("RAY_ADDRESS")
    with nullcontext() if address else loopback_only():
        ray = optional("ray", "ray", "--engine ray")
        local = {"num_cpus": workers, "include_dashboard": False, "_node_ip_address": _LOOPBACK}
        options = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            ray.init(address or "local", **options, **{} if address else local)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise HoldfairError(
                f"Cannot join Ray at {address or _LOOPBACK}: {error} Give --ray-address the head's "
                "HOST:PORT, and run this on one of the cluster's machines."
            ) from None
    try:
        nodes = sum(node["Alive"] for node in ray.nodes())
        log.info("Ray has %s.", counted(nodes, "node"))
        yield RayEngine(ray, workers, runs_per_gpu)
    finally:
        ray.shutdown()


@contextmanager
def loopback_only() -> Iterator[None]:
    """The environment in which a Ray that is imported and started contacts no other address."""
    # Even with reporting off, Ray asks cloud metadata servers unless its home has this file.
    home = cache_folder("ray-home").absolute()
    write_text(home / "ray_bootstrap_config.yaml", "provider: {type: local}\n")
    before = os.environ.copy()
    os.environ.update(
        XDG_CACHE_HOME=before.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        HOLDFAIR_CACHE=str(home.parent),
        PYTHONUSERBASE=site.getuserbase(),
        HOME=str(home),
        USERPROFILE=str(home),  # the home folder on Windows
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, this keeps it on loopback
    )
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _attempt(item: "WorkItem") -> str | None:
    import ray

    return replace(item, job=item.job.with_arrays(ray.get)).attempt_in_worker()
