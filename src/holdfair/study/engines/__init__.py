"""Where a study's runs are trained. The folder, and not the engine, knows what is done."""

from collections.abc import Sequence
from typing import Protocol

from holdfair.study.work_items import Outcomes, WorkItem


class Engine(Protocol):
    def run(self, items: Sequence[WorkItem], *, apart: bool) -> Outcomes:
        """Each item as it ends, with why it failed. If `apart`, no crash may fail another."""
