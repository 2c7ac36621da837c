"""What `torchrun` or `accelerate launch` says about this process."""

import os


def launched_processes() -> int:
    # Schedulers set WORLD_SIZE for a whole machine. Only a launcher adds LOCAL_RANK.
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_first_process() -> bool:
    return launched_processes() == 1 or os.environ.get("RANK") == "0"


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))
