"""The keywords of the Python calls, for editors and type checkers. Each is the flag of its name."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

Location = str | PathLike[str]
Names = str | Sequence[str] | None


class ColumnOptions(TypedDict, total=False):
    columns: Names
    inputs: Names
    ignore: Names
    group_inputs: bool
    text: str | None
    id: str | None
    entity: str | None
    band: Mapping[str, Sequence[float]]
    rename: Mapping[str, str]
    types: Mapping[str, str]
    missing: str | float | Sequence[str | float] | None
    sheet: str | None
    encoding: str | None
    images: Location | None


class AuditOptions(ColumnOptions, total=False):
    positive: str | int | None


class FramingOptions(TypedDict, total=False):
    harm: str | None
    compare_with: Any  # a group, several, or a mapping from attribute to group
    smallest_group: int | None
    interval_width: float | None
    class_names: Mapping[Any, str] | None


class DecisionOptions(FramingOptions, total=False):
    threshold: float | None
    flag_rate: float | None
    recall: float | None
    cost_ratio: float | None
    equalise: str | None
    min_recall: float | None


class SamplingOptions(TypedDict, total=False):
    seed: int
    solver: str
    sampling_steps: int
    temperature: float


class CheckOptions(TypedDict, total=False):
    drawn: str | None
    appeals: Any  # checked rows, like a holdout
    truth: str | None
    source: str | None
    confidence: Mapping[str, str]
    unlabelled: Any  # a mark, or several


class ReferenceOptions(AuditOptions, CheckOptions, total=False):
    target: Location | Mapping[Any, Any]
    split: bool | float | Sequence[float]
    split_seed: int
    guide: str
    model: Any  # a name; `forecast_harm` also takes a scikit-learn classifier
    encoder: str | None
    image_size: int | None
    encoder_size: int | None
    augment: bool
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    learning_rate_decay: str
    warmup: float
    max_grad_norm: float | None
    precision: str
    seed: int
    rounds: int | None
    leaves: int | None
    penalty: float | None
    reference_criterion: str
    reference_model: str | None
    reference_steps: int | None
    match_groups: bool
    sharpen: bool
    flatten: float
    clip: float | None


class FitOptions(ReferenceOptions, DecisionOptions, total=False):
    pass


class TrainOptions(FitOptions, SamplingOptions, total=False):
    repair: str
    compile: bool | None
    keep: float
    scoring: str
    scoring_chunk: int | None
    steer: float
    strength: float
    width: int
    noise_schedule: str
    samples: int
    extractor: str
    group_size: int | None
    attribute_steps: int
    train_on_holdout: bool | None
