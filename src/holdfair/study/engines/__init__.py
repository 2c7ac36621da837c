"""Where a study's runs are trained. The folder, and not the engine, knows what is done."""

from collections.abc import Sequence
from typing import Protocol

from holdfair.study.chores import Chore, Outcomes


class Engine(Protocol):
    def run(self, chores: Sequence[Chore], *, apart: bool) -> Outcomes:
        """Each chore as it ends, with why it failed. If `apart`, no crash may fail another."""
