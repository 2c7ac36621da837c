"""What `--model` can name. Nothing else branches on a model's name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pkgutil import resolve_name
from typing import Any

DEFAULT_ENCODER = "timm/resnet18.a1_in1k"


class Objective(StrEnum):
    """What a learner's loss means. The values are the words of `Guide.trains`."""

    CLASSES = "classifier"  # the negative log probability of the row's class
    IMAGES = "generator"
    TOKENS = "language model"
    CUSTOM = "custom"


@dataclass(frozen=True)
class Model:
    learner: str  # its class, under `holdfair.learners`
    reads: tuple[str, ...]  # the settings that it has a use for
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where it departs from `Settings`
    objective: Objective = Objective.CLASSES
    in_steps: bool = False  # whether it trains batch by batch, so that a guide can choose each
    library: str = "torch"  # whose version a run records
    bins_numbers: bool = False  # itself, so that it needs no piecewise-linear encoding

    @property
    def learner_type(self) -> Any:
        return resolve_name(f"holdfair.learners.{self.learner}")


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


def _network(**defaults: Any) -> Model:
    return Model("network:Network", _OPTIMISER, defaults, in_steps=True)


def _unet(**defaults: Any) -> Model:
    usual = {"guide": "fairgen", "warmup": 0.05, "max_grad_norm": 1.0, "precision": "auto"}
    reads = *_OPTIMISER, *GENERATION
    return Model("network:Network", reads, usual | defaults, Objective.IMAGES, in_steps=True)


MODELS = {
    # On a table, a scoring pass takes about a millisecond, and learns more from few steps.
    "mlp": _network(steps=600, learning_rate=2e-3, scoring="exact"),
    "head": _network(steps=1200, encoder=DEFAULT_ENCODER),
    "cnn": _network(**_ON_PIXELS, steps=4000, learning_rate=3e-3, reference_model="patches"),
    # Table 3 of the paper. Its 50 epochs are read as 50 x 25,000 rows trained on, 32 to a step.
    "resnet18": _network(**_ON_PIXELS, steps=39_000, learning_rate_decay="none", scoring_chunk=64),
    "unet": _unet(steps=4000, learning_rate=3e-3, weight_decay=0.0),
    # Table 4 of the paper. Its 100 epochs are 39,000 steps on 25,000 rows.
    "unet-paper": _unet(steps=39_000, batch_size=64, width=128, noise_schedule="geometric"),
    "trees": Model(
        "trees:Trees", _BOOSTING, {"learning_rate": 0.1}, library="lightgbm", bins_numbers=True
    ),
    "linear": Model("linear:Linear", ("penalty",), library="scipy"),
}
# A head on frozen features that is only a reference: few steps, and large ones.
_ON_FEATURES = _network(steps=400, batch_size=128, learning_rate=3e-3)
REFERENCE_MODELS = MODELS | {"head": _ON_FEATURES, "patches": _ON_FEATURES}
