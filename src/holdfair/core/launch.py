"""How this process was started: by which command, and whether under `torchrun` or its like."""

import os
from contextvars import ContextVar

typed_command = ContextVar("typed_command", default="")  # for reports to quote


def launched_processes() -> int:
    # Schedulers set WORLD_SIZE for a whole machine. Only a launcher adds LOCAL_RANK.
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_first_process() -> bool:
    return launched_processes() == 1 or os.environ.get("RANK") == "0"


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))
