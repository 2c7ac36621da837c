"""The one error that users are meant to see, help in wording it, and missing extras."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self

# The modules that each extra brings. A module is named for the first extra that has it.
EXTRAS = {
    "torch": ("torch",),
    "transformers": ("transformers", "torch"),
    "encoders": ("sentence_transformers", "transformers", "torch"),
    "diffusers": ("diffusers", "torch"),
    "lightning": ("lightning", "torch"),
    "trl": ("trl", "torch"),
}


class HoldfairError(ValueError):
    """Input that holdfair cannot use. The message gives the cause, then the remedy.

    Examples:
        >>> hf.load("nowhere")
        Traceback (most recent call last):
        holdfair.core.errors.HoldfairError: nowhere is not a finished run: ...
    """


class MissingExtraError(HoldfairError, ImportError):
    """A package that only one of holdfair's extras installs is needed, and cannot be imported."""

    @classmethod
    def of(cls, extra: str, purpose: str, cause: object) -> Self:
        return cls(
            f"{purpose} needs the extra {extra!r} ({cause}). "
            f"In holdfair's folder, run `pip install '.[{extra}]'`."
        )


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote some names for a message: `'a', 'b' and 3 more`."""
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_folded = {option.casefold(): option for option in known}
    if near := get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.75):
        return f"Did you mean {by_folded[near[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=20)}."


def refuse_unknown_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise HoldfairError(f"Unknown option {name!r}. {suggestion(name, known)}")


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def require(extra: str, purpose: str) -> None:
    if error := missing(extra, purpose):
        raise error


def missing(extra: str, purpose: str) -> MissingExtraError | None:
    """The error to raise if the extra is not installed. Nothing is imported to find out."""
    absent = next((module for module in EXTRAS[extra] if not find_spec(module)), None)
    return MissingExtraError.of(extra, purpose, f"{absent} is not installed") if absent else None


def optional(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except (ImportError, RuntimeError) as error:  # a mismatched torchvision raises the latter
        raise MissingExtraError.of(extra, purpose, error) from None


def first_line(error: Exception) -> str:
    """What a library's error says, without the advice that often follows."""
    return (str(error).strip() or repr(error)).splitlines()[0]
