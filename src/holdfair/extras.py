"""Which extra a call needs. Every command and public function passes through `guarded`.

Flags and Python keywords have the same names, so one rule serves both. It first looks at what
the options ask for, so that nothing is read or written in vain. What only the data can show, such
as a column of images, is named when its import fails.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from inspect import signature
from os import PathLike
from typing import Any, NoReturn

from holdfair.core.errors import EXTRAS, MissingExtraError, missing, require
from holdfair.core.settings import REFERENCE_MODELS, Objective

# The commands and functions that use a network unless they are given another model.
_DEFAULT_MODELS = {
    **dict.fromkeys(("train", "train_model", "study", "run_study", "forecast_harm"), "mlp"),
    **dict.fromkeys(("score", "score_rows", "repair", "repair_reference"), "mlp"),
    **dict.fromkeys(("sample", "sample_images"), "unet"),
}


def guarded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The function, but it names a missing extra before it begins."""

    parameters = signature(function).parameters

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        given = dict(zip(parameters, args, strict=False)) | options
        given = {key: value for key, value in given.items() if value is not None}
        model = "mlp" if given.get("forecast") else _DEFAULT_MODELS.get(function.__name__)
        needs = sorted(_needs({"model": model} | given), key=lambda need: need[0] == "torch")
        for extra, option in needs:  # the larger extras first, so that one install is enough
            asked = f" with the {option} {str(given[option])!r}" if option in given else ""
            require(extra, name + asked)
        with naming_extras(name):
            return function(*args, **options)

    return call


def _needs(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each extra, with the option that asks for it."""
    for option in "model", "reference_model":
        name = options.get(option)
        if isinstance(name, str) and (model := REFERENCE_MODELS.get(name)) and model.in_steps:
            yield "diffusers" if model.objective is Objective.IMAGES else "torch", option
    if "encoder" in options:
        yield "encoders" if options.get("text") else "torch", "encoder"
    if options.get("quality") == "best" and options.get("text"):
        yield "encoders", "quality"
    if options.get("scorer", "ngram") not in ("ngram", "dsir"):
        yield "transformers", "scorer"
    if isinstance(options.get("tokenizer"), str | PathLike):
        yield "transformers", "tokenizer"
    if "recipe" in options:
        from holdfair.study.recipe import load_recipe

        recipe = load_recipe(str(options["recipe"]), options.get("overrides", ()))
        for experiment in recipe.experiments.values():
            for extra, _ in _needs(recipe.settings | experiment.settings):
                yield extra, "recipe"


@contextmanager
def naming_extras(purpose: str) -> Iterator[None]:
    """An import that fails for want of an extra says so."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        extra = next((extra for extra in EXTRAS if module in EXTRAS[extra]), None)
        raise (extra and missing(extra, purpose)) or error from None


class Unavailable:
    """Stands for a public name whose extra is missing. It can be imported, but not used."""

    def __init__(self, error: MissingExtraError) -> None:
        self.__doc__ = str(error)

    def __call__(self, *args: Any, **options: Any) -> NoReturn:
        raise MissingExtraError(self.__doc__)

    __mro_entries__ = __call__  # which a subclass's definition calls

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self()
