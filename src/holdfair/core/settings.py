"""Every setting of a guided run, and what `--model` can name.

Flags, recipes and `run.json` all use these names. Nothing else branches on a model's name.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, Literal, Self

from holdfair.core.errors import HoldfairError, suggestion

DEFAULT_ENCODER = "timm/resnet18.a1_in1k"
FIT_ENCODER_SIZE = 128  # pixels a side; larger images add little to that encoder's accuracy
Repair = Literal["auto", "none", "resample", "quotas", "prior", "cross-fit", "vetted"]
InputForm = Literal["columns", "matrix", "streamed"]
Scoring = Literal["exact", "lazy"]

OF_EVERY_RUN, OF_INPUTS = ("guide", "model", "seed"), ("encoder", "image_size", "encoder_size")
LEARNER_ONLY = "keep", "scoring", "scoring_chunk", "steer", "strength", "compile"
_FINITE = sys.float_info.max


class Objective(StrEnum):
    """What a learner's loss means. The values are the words of `Guide.trains`."""

    CLASSES = "classifier"  # the negative log probability of the row's class
    IMAGES = "generator"
    TOKENS = "language model"
    CUSTOM = "custom"


@dataclass(frozen=True)
class ModelSpec:
    """What a name that `--model` takes stands for."""

    reads: tuple[str, ...]  # the settings that it has a use for
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where it departs from `Settings`
    objective: Objective = Objective.CLASSES
    in_steps: bool = False  # whether it trains in minibatches, whose rows a guide can choose
    library: str = "torch"  # whose version a run records
    bins_numbers: bool = False  # whether it bins numbers, and so needs no piecewise encoding


_OPTIMISER = (
    *("steps", "batch_size", "learning_rate", "learning_rate_decay", "warmup", "weight_decay"),
    *("max_grad_norm", "precision", "compile", "augment", "reference_steps"),
)
SAMPLING = "solver", "sampling_steps", "temperature"
GENERATION = (
    *("width", "noise_schedule", *SAMPLING, "samples", "extractor", "group_size"),
    *("attribute_steps", "train_on_holdout"),
)
_BOOSTING = "learning_rate", "rounds", "leaves"
_ON_PIXELS = {"augment": True, "precision": "auto"}


def _network(**defaults: Any) -> ModelSpec:
    return ModelSpec(_OPTIMISER, defaults, in_steps=True)


def _unet(**defaults: Any) -> ModelSpec:
    usual = {"guide": "fairgen", "warmup": 0.05, "max_grad_norm": 1.0, "precision": "auto"}
    reads = *_OPTIMISER, *GENERATION
    return ModelSpec(reads, usual | defaults, Objective.IMAGES, in_steps=True)


MODELS = {
    # On a table, exact scoring costs about a millisecond a step, and learns more in a short run.
    "mlp": _network(steps=600, learning_rate=2e-3, scoring="exact"),
    "head": _network(steps=1200, encoder=DEFAULT_ENCODER),
    "cnn": _network(**_ON_PIXELS, steps=4000, learning_rate=3e-3, reference_model="patches"),
    # Table 3 of the paper. Its 50 epochs are read as 50 x 25,000 rows trained on, 32 to a step.
    "resnet18": _network(**_ON_PIXELS, steps=39_000, learning_rate_decay="none", scoring_chunk=64),
    "unet": _unet(steps=4000, learning_rate=3e-3, weight_decay=0.0),
    # Table 4 of the paper. Its 100 epochs are 39,000 steps on 25,000 rows.
    "unet-paper": _unet(steps=39_000, batch_size=64, width=128, noise_schedule="geometric"),
    "trees": ModelSpec(
        _BOOSTING,
        {"learning_rate": 0.1},
        library="lightgbm",
        bins_numbers=True,
    ),
    "linear": ModelSpec(("penalty",), library="scipy"),
}
# A head on frozen features that is only a reference: few steps, and large ones.
_ON_FEATURES = _network(steps=400, batch_size=128, learning_rate=3e-3)
ESTIMATOR = "estimator"  # a user's own, which only Python can give
BLEND = "blend"  # what `fit --quality best` makes of a table or of text
_EVERY_MODEL = MODELS | {
    ESTIMATOR: ModelSpec((), library="scikit-learn", bins_numbers=True),
    BLEND: ModelSpec((), library="scipy", bins_numbers=True),
}
REFERENCE_MODELS = MODELS | {"head": _ON_FEATURES, "patches": _ON_FEATURES}


def _one(default: Any, meaning: str, least: float | None = None, most: float = _FINITE) -> Any:
    return field(default=default, metadata={"help": meaning, "range": (least, most)})


@dataclass(frozen=True)
class Settings:
    guide: str = _one("rho-loss", "How the holdout steers; rho-loss, or fairgen for a U-Net.")
    model: str = _one("mlp", "`train` takes mlp for tables, cnn for images, head on an encoder.")
    encoder: str | None = _one(None, "A frozen image or text encoder: a Hub name or a folder.")
    image_size: int | None = _one(None, "Crop and resize images to this side.", 4, 1024)
    encoder_size: int | None = _one(
        None, "Enlarge smaller images to this, for an encoder.", 32, 1024
    )
    augment: bool = _one(False, "Random crops and flips.")

    steps: int = _one(1000, "Optimiser steps.", 1)
    batch_size: int = _one(32, "Rows trained on at each step.", 1, 1_000_000)
    learning_rate: float = _one(1e-3, "AdamW's highest rate, or the shrinkage of each tree.", 0)
    weight_decay: float = _one(0.01, "AdamW's weight decay.", 0)
    learning_rate_decay: Literal["cosine", "none"] = _one("cosine", "How the rate falls.")
    warmup: float = _one(0.0, "The share of steps in which the rate rises.", 0, 1)
    max_grad_norm: float | None = _one(None, "Clip gradients to this norm.", 1e-6)
    precision: Literal["auto", "float32", "bfloat16"] = _one(
        "float32", "`auto` takes bfloat16 where the hardware has it."
    )
    compile: bool | None = _one(None, "By default, long runs on a GPU.")
    seed: int = _one(0, "Fixes the first weights and every draw; 0 by default.", 0, 2**32 - 1)

    rounds: int | None = _one(None, "The most rounds of boosting; 1,000 by default.", 1, 100_000)
    leaves: int | None = _one(None, "The most leaves in a tree; by default, 8 to 63.", 2, 100_000)
    penalty: float | None = _one(None, "linear's L2 penalty; by default, chosen on a check.", 1e-6)

    keep: float = _one(0.1, "The share of candidates that a guide selects.", 1e-4, 1)
    scoring: Scoring = _one("lazy", "Rank by the last loss seen, or (as mlp does) a fresh one.")
    scoring_chunk: int | None = _one(None, "Candidates that a CPU scores at a time.", 2)
    repair: Repair = _one("auto", "For a skewed holdout; auto by default, except in `score`.")
    steer: float = _one(0.0, "0 to 1. Trade accuracy for the worst groups' recall.", 0, 1)
    strength: float = _one(1.0, "How hard the guide pushes; 1 by default.", 0, 1000)
    reference_criterion: Literal["robust-loss", "loss"] = _one(
        "robust-loss", "What the reference's best step is chosen by; `loss` is the published rule."
    )
    reference_model: str | None = _one(None, "A --model, or `patches`, which needs no download.")
    reference_steps: int | None = _one(None, "By default, the same as --steps.", 1)

    match_groups: bool = _one(True, "Whether fairgen's weights use --group; by default they do.")
    sharpen: bool = _one(False, "Push fairgen's weights further, for two hard-to-see groups.")
    flatten: float = _one(1.0, "Raise fairgen's weights to this power, 0 to 1.", 0, 1)
    clip: float | None = _one(None, "fairgen's largest weight; the mean is 1.", 1.01)
    train_on_holdout: bool | None = _one(
        None, "A U-Net also learns the holdout's rows, as published."
    )

    width: int = _one(16, "The U-Net's channels at full resolution.", 8, 1024)
    noise_schedule: Literal["cosine", "linear", "geometric"] = _one("cosine", "How noise grows.")
    solver: Literal["dpm", "ddpm"] = _one("dpm", "The fast solver, or ancestral sampling.")
    sampling_steps: int = _one(20, "Denoising steps for each image.", 1, 1000)
    temperature: float = _one(1.0, "Scales the noise that sampling draws.", 0, 10)
    samples: int = _one(1000, "Images generated to measure a U-Net.", 1, 10_000_000)
    extractor: str = _one("patches", "Compare images in: patches, inception, or an encoder.")
    group_size: int | None = _one(None, "Images at which groups' distances are compared.", 2)
    attribute_steps: int = _one(1000, "Steps for the attribute classifier.", 1)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, (least, most) = getattr(self, each.name), each.metadata["range"]
            if least is not None and value is not None and not least <= value <= most:
                span = (
                    f"finite, and {least:g} or more"
                    if most == _FINITE
                    else f"{least:g} to {most:g}"
                )
                raise HoldfairError(f"{each.name} is {value}, and must be {span}.")
        if self.width % 8:
            raise HoldfairError(f"width is {self.width}, and must be a multiple of 8.")
        for model, known in (self.model, _EVERY_MODEL), (self.reference_model, REFERENCE_MODELS):
            if model is not None and model not in known:
                raise HoldfairError(f"Unknown model {model!r}. {suggestion(model, known)}")

    @classmethod
    def resolve(cls, given: Mapping[str, Any], *, images: bool) -> Self:
        """What was given, over the defaults of the model. The model's default suits the data."""
        from holdfair.core.structure import structure  # which `--help` should not wait for

        given = {name: value for name, value in given.items() if value is not None}
        usual = "head" if given.get("encoder") else "cnn" if images else "mlp"
        model = str(given.get("model", usual))
        defaults = dict(MODELS[model].defaults) if model in MODELS else {}
        if images and model in MODELS and not MODELS[model].in_steps:
            defaults["encoder"] = DEFAULT_ENCODER
        if given.get("steer"):
            defaults["scoring"] = "exact"
        return structure({"model": model, **defaults, **given}, cls, "the settings")

    @property
    def of_reference(self) -> Self:
        """What a reference is fitted with. Runs that agree in this and in their data share one."""
        name = self.reference_model or self.model
        changes = {key: getattr(Settings, key) for key in ("guide", *LEARNER_ONLY)}
        if name != self.model:
            changes |= {**REFERENCE_MODELS[name].defaults, "reference_model": name}
            changes["model"] = "head" if name == "patches" else name
        if self.reference_steps:
            changes["steps"] = self.reference_steps
        return replace(self, **changes)

    @property
    def declared(self) -> ModelSpec:
        return _EVERY_MODEL[self.model]

    @property
    def input_form(self) -> InputForm:
        """Trees and linear models read a table's columns, and only networks can stream it."""
        if not self.declared.in_steps:
            return "columns"
        return "streamed" if self.of_reference.declared.in_steps else "matrix"

    @property
    def generates(self) -> bool:
        return self.declared.objective is Objective.IMAGES

    @property
    def largest_side(self) -> int:
        """How large images stay when `image_size` is not set."""
        return 224 if self.encoder and not self.generates else 64
