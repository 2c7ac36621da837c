"""The processes that make one run together. Each function also works in a lone process.

All of them take every step of the program, and agree on all of its state. They divide only the
model's arithmetic, and the first alone touches the output folder.
"""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from holdfair.core.errors import HoldfairError

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")

_size = ContextVar("world_size", default=1)
_PATIENCE = timedelta(hours=12)  # a long timeout: one process may decode data while others wait


def launched_processes() -> int:
    # Schedulers set WORLD_SIZE for a whole machine. Only a launcher adds LOCAL_RANK.
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_first_process() -> bool:
    return launched_processes() == 1 or os.environ.get("RANK") == "0"


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def _torch() -> Any:
    """Import torch late, so that a lone process that fits no network never loads it."""
    return import_module("torch")


def size() -> int:
    return _size.get()


def rank() -> int:
    return _torch().distributed.get_rank() if size() > 1 else 0


@contextmanager
def joined() -> Iterator[None]:
    """Work with the other processes that a launcher started, if there are any."""
    if launched_processes() > 1 and not (dist := _torch().distributed).is_initialized():
        torch, backend = _torch(), "gloo"
        if torch.cuda.is_available():
            if local_rank() >= torch.cuda.device_count():
                raise HoldfairError("There are more processes than GPUs. Start one for each GPU.")
            torch.cuda.set_device(local_rank())
            if dist.is_nccl_available():  # Windows has no NCCL
                backend = "cpu:gloo,cuda:nccl"
        dist.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    with _sized(launched_processes()):
        yield


def alone() -> AbstractContextManager[None]:
    """Act as a lone process, for work that the others may skip, such as filling a cache."""
    return _sized(1)


def from_first(action: Callable[[], T]) -> T:
    """Run the action in the first process alone, and give every process its result or its error."""
    if size() == 1:
        return action()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            with alone():
                outcome[0] = action()
        except (HoldfairError, OSError) as error:
            outcome[1] = error
    _torch().distributed.broadcast_object_list(outcome)
    if outcome[1]:
        raise outcome[1]
    return outcome[0]


def from_each(value: T) -> list[T]:
    values = [value] * size()
    if size() > 1:
        _torch().distributed.all_gather_object(values, value)
    return values


def summed(tensor: "Tensor") -> "Tensor":
    """Sum a tensor over the processes, in place."""
    if size() > 1:
        _torch().distributed.all_reduce(tensor)
    return tensor


def highest(number: int) -> int:
    if size() == 1:
        return number
    dist = _torch().distributed
    on_host = "gloo" in dist.get_backend_config()  # where reading it does not wait on the GPU
    held = _torch().tensor(number, device="cpu" if on_host else "cuda")
    dist.all_reduce(held, dist.ReduceOp.MAX)
    return int(held)


@contextmanager
def folder_of_first(folder: AbstractContextManager[Path]) -> Iterator[Path]:
    """The real folder for the first process. Others may lack its disk, and get a temporary one."""
    with ExitStack() as stack:
        path = from_first(lambda: stack.enter_context(folder))
        yield Path(stack.enter_context(TemporaryDirectory())) if rank() else path


@contextmanager
def _sized(processes: int) -> Iterator[None]:
    token = _size.set(processes)
    try:
        yield
    finally:
        _size.reset(token)
