"""What is asked of a selection, checked before any row is read."""

from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.fingerprint import files_key, fingerprint
from holdfair.corpus.records.fields import Fields
from holdfair.corpus.scorers import COUNTING
from holdfair.io.targets import RULES, Target

_REPAIRS = "auto", "none"


@dataclass(frozen=True)
class Request:
    """An audit has no `scorer`, and no budget."""

    fields: Fields
    keep: float | None
    keep_rows: int | None
    keep_tokens: int | None
    tokenizer: str | None
    scorer: str | None
    repair: str
    target: Target
    seed: int

    def __post_init__(self) -> None:
        self._check_budget()
        require_whole("--seed", self.seed, least=0)
        if self.repair not in _REPAIRS:
            advice = suggestion(self.repair, _REPAIRS)
            raise HoldfairError(f"A selection has no repair {self.repair!r}. {advice}")
        if not (self.fields.groups or (isinstance(self.target, str) and self.target in RULES)):
            raise HoldfairError("A target that names groups needs their field. Give --group.")

    @property
    def repairs(self) -> bool:
        return self.scorer is not None and self.repair == "auto"

    @property
    def is_neural(self) -> bool:
        return self.scorer not in (None, *COUNTING)

    @property
    def tokenizer_name(self) -> str | None:
        return self.tokenizer or (self.scorer if self.is_neural else None)

    def budget(self, corpus_rows: int) -> int:
        of_share = max(round((self.keep or 0) * corpus_rows), 1)
        return int(self.keep_rows or self.keep_tokens or of_share)

    def key(self, of_inputs: str) -> str:
        """Of all that the scores depend on. The budget and the target may change."""
        names = filter(None, [self.scorer, self.tokenizer_name])
        models = [(name, files_key(sorted(Path(name).glob("*.*")))) for name in names]
        versions = version("holdfair"), np.__version__
        return fingerprint(
            of_inputs, vars(self.fields), models, self.repair, int(self.seed), versions
        )

    def settings(self) -> dict[str, Any]:
        return {
            "group": list(self.fields.groups),
            "scorer": self.scorer,
            "repair": self.scorer and self.repair,
            "unit": "tokens" if self.keep_tokens else "rows",
            "tokenizer": self.tokenizer_name,
            "seed": int(self.seed),
        }

    def _check_budget(self) -> None:
        numbers = {"--keep-rows": self.keep_rows, "--keep-tokens": self.keep_tokens}
        given = [
            flag for flag, value in ({"--keep": self.keep} | numbers).items() if value is not None
        ]
        if self.scorer is None and given:
            raise HoldfairError(f"--subset audits rows that were chosen already. Drop {given[0]}.")
        if self.scorer is not None and len(given) != 1:
            raise HoldfairError(
                "Say how much to keep with one of --keep, --keep-rows and --keep-tokens."
            )
        if self.keep is not None and not (isinstance(self.keep, Real) and 0 < self.keep <= 1):
            raise HoldfairError(
                f"--keep is a share above 0 and at most 1, not {self.keep}. For a number, use "
                "--keep-rows or --keep-tokens."
            )
        for flag, number in numbers.items():
            require_whole(flag, number, least=1)


def require_whole(flag: str, value: object, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise HoldfairError(f"{flag} must be a whole number, {least} or more, not {value!r}.")
