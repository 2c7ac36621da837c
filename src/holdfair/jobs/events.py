"""A run's progress as TensorBoard events."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from holdfair.core.errors import optional

Write = Callable[[int, Mapping[str, float]], object]


@contextmanager
def event_writer(folder: Path | None) -> Iterator[Write | None]:
    """Yield `write(step, scalars)`, if there is a folder."""
    if folder is None:
        yield None
        return
    tensorboard = optional("torch.utils.tensorboard", "tensorboard", "--tensorboard")
    with tensorboard.SummaryWriter(folder) as writer:
        yield lambda step, scalars: [writer.add_scalar(*each, step) for each in scalars.items()]
