"""A study's description, as written in TOML and as frozen in `study.json`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from holdfair.core.draws import Composition
from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.formats import check_format
from holdfair.core.structure import converter, parse_toml, structure

REPAIRED = "repaired"
MOST_RUNS = 10_000
_LARGEST_NUMBER = 1e15  # below which a float holds every whole number

# The ratio of the largest group to the smallest, each group's share, or the pool's own shares.
Proportions = float | dict[str, float] | Literal["pool"]


@dataclass(frozen=True)
class Data:
    source: Literal["files", "cifar100", "digits", "stamped-digits"]
    groups: tuple[str, ...]
    holdout_rows: int
    train_rows: int | None = None  # at most; a skewed training set takes what the pool allows
    test_rows: int | None = None
    pool_rows: int | None = None  # read only the first of the training file's rows
    columns: tuple[str, ...] = ()  # for files without a header
    train: str = ""  # for `files`: paths under --data
    test: str = ""
    holdout: str | None = None  # by default, holdouts come from half of `train`
    rename: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, then value
    entity: str | None = None
    label_noise: float = 0.0
    credit: str = ""
    text: str | None = None
    inputs: tuple[str, ...] | None = None
    group_inputs: bool | None = None
    test_share: float | None = None  # of `train`'s rows, where there is no file of test rows
    only: dict[str, tuple[str, ...]] | None = None  # by column, the values kept after `rename`

    def __post_init__(self) -> None:
        if not 0 <= self.label_noise <= 1:
            raise HoldfairError("label_noise is a share, from 0 to 1")
        if self.test_share is not None and (self.test or not 0 < self.test_share < 1):
            raise HoldfairError("test_share is a share, between 0 and 1, in place of `test`")
        if self.only and self.source not in ("files", "cifar100"):
            raise HoldfairError("`only` is for the sources files and cifar100")
        counts = self.holdout_rows, self.train_rows, self.test_rows, self.pool_rows
        if any(count is not None and count < 1 for count in counts):
            raise HoldfairError("numbers of rows must be 1 or more")


@dataclass(frozen=True)
class GivenLabels:
    """What training rows are labelled with, in place of the true labels that holdouts keep.

    Either a `column` of real labels, or a bias: a `share` of one `group`'s rows of the class
    `true` are labelled `given`.
    """

    column: str | None = None
    file: str | None = None  # that holds the column, in the training file's order
    group: str | None = None
    true: str | None = None
    given: str | None = None
    share: float = 0.0

    def __post_init__(self) -> None:
        if bool(self.column) == bool(self.group and self.true and self.given):
            raise HoldfairError("labels need either a column, or a group, true, given and share")
        if not 0 <= self.share <= 1:
            raise HoldfairError("share is from 0 to 1")


@dataclass(frozen=True)
class Variant:
    """One more arm for each composition, with other settings: a repair, or a baseline to beat."""

    guide: str
    settings: dict[str, Any] = field(default_factory=dict)
    holdouts: tuple[str, ...] | None = None  # by default, all


@dataclass(frozen=True)
class Experiment:
    """Every training composition, by every holdout composition, by every guide.

    The first composition in `train` and in `holdout` is the one that the others are compared with.
    """

    title: str
    skew: str
    train: dict[str, Proportions]
    holdout: dict[str, Proportions]
    guides: tuple[str, ...]
    label: str | None = None
    positive: str | None = None
    within: str | None = None  # apply a ratio among the groups of each value of this column
    showcase: tuple[str, ...] = ()  # groups to name in a chart, where there are too many for one
    settings: dict[str, Any] = field(default_factory=dict)
    published: dict[str, dict[str, float]] = field(default_factory=dict)  # by holdout, then metric
    variants: dict[str, Variant] = field(default_factory=dict)
    target: str = "auto"
    data: Data | None = None  # in place of the recipe's
    even_classes: bool = False  # whether each group of a holdout has equal numbers of each class
    repaired: bool = False  # whether each guide that reads a holdout also runs with `auto`
    tuned: dict[str, dict[str, Any]] = field(default_factory=dict)  # each guide's own settings
    audited_seeds: int = 0  # on this many seeds, skewed holdouts get an audit and a forecast
    labels: dict[str, GivenLabels] | None = None  # by the names in `train`
    holdout_rows: dict[str, int] | None = None  # by the names in `holdout`
    odds: bool | None = None  # whether `holdout` gives each row's odds of being drawn

    def __post_init__(self) -> None:
        for given, known in (self.labels, self.train), (self.holdout_rows, self.holdout):
            for name in (given or {}).keys() - known.keys():
                raise HoldfairError(f"there is no composition {name!r}. {suggestion(name, known)}")
        if not (self.train and self.holdout and self.guides):
            raise HoldfairError("train, holdout and guides each need at least one entry")
        if self.audited_seeds < 0:
            raise HoldfairError("audited_seeds must be 0 or more")
        for composition in (*self.train.values(), *self.holdout.values()):
            if isinstance(composition, dict):
                Composition(composition)
            elif composition != "pool" and not 1 <= composition <= 1e9:
                raise HoldfairError(f"the ratio {composition:g} must be 1 or more, up to a billion")
        for name in (name for each in self.variants.values() for name in each.holdouts or ()):
            if name not in self.holdout:
                raise HoldfairError(
                    f"there is no holdout {name!r}. {suggestion(name, self.holdout)}"
                )

    @property
    def most_arms(self) -> int:
        """An upper bound on the number of arms, reached if every guide reads a holdout."""
        guides = len(self.guides) * (1 + self.repaired) + len(self.variants)
        return len(self.train) * len(self.holdout) * guides


@dataclass(frozen=True)
class Recipe:
    format: int
    name: str
    seeds: tuple[int, ...]
    data: Data
    experiments: dict[str, Experiment]
    description: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        runs = len(self.seeds) * sum(each.most_arms for each in self.experiments.values())
        if runs > MOST_RUNS:
            raise HoldfairError(
                f"its grid has up to {runs:,} runs, and the limit is {MOST_RUNS:,}. "
                "Use fewer seeds, compositions or guides"
            )
        if not self.seeds or len(set(self.seeds)) < len(self.seeds):
            raise HoldfairError("seeds must list one or more different numbers")
        if not all(0 <= seed < 2**32 for seed in self.seeds):
            raise HoldfairError(f"seeds must be from 0 to {2**32 - 1:,}")
        _check_numbers(asdict(self), "")
        if not self.experiments:
            raise HoldfairError("there must be at least one experiment")
        for experiment in self.experiments.values():
            groups = (experiment.data or self.data).groups
            for column in (experiment.skew, experiment.within):
                if column is not None and column not in groups:
                    raise HoldfairError(
                        f"{column!r} is not in data.groups. {suggestion(column, groups)}"
                    )
            for name in experiment.tuned.keys() - experiment.guides:
                raise HoldfairError(f"{name!r} is tuned, but is not among the guides")
            tables = [
                *experiment.tuned.values(),
                *(v.settings for v in experiment.variants.values()),
            ]
            varied = (name for table in tables for name in table)
            if chosen := {"seed", "guide"} & {*self.settings, *experiment.settings, *varied}:
                raise HoldfairError(f"give `{chosen.pop()}s` as a list, not as a setting")


def load_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a TOML file. Each override is a line of TOML: `settings.steps=100`."""
    found = (files("holdfair") / "recipes").iterdir()
    shipped = {f.name.removesuffix(".toml"): f for f in found if f.name.endswith(".toml")}
    source = Path(name) if Path(name).is_file() else shipped.get(name)
    if source is None:
        raise HoldfairError(
            f"{name!r} is no file and no recipe. {suggestion(name, sorted(shipped))}"
        )
    document = parse_toml(source.read_bytes(), name)
    check_format(document, "recipe", name)
    for override in overrides:
        line = override.encode(errors="surrogateescape")  # argv may hold invalid UTF-8
        _merge(document, parse_toml(line, f"--set {override} (text needs quotes)"))
    return structure(document, Recipe, f"the recipe {name}")


def _merge(document: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(document.get(key), dict):
            _merge(document[key], value)
        else:
            document[key] = value


def _check_numbers(value: Any, place: str) -> None:
    if isinstance(value, dict):
        for key, each in value.items():
            _check_numbers(each, f"{place}.{key}" if place else key)
    elif isinstance(value, int | float) and not abs(value) <= _LARGEST_NUMBER:
        raise HoldfairError(f"{place} must be finite, and at most {_LARGEST_NUMBER:g} in size")


def _composition(value: Any, _: object) -> Proportions:
    kind = dict[str, float] if isinstance(value, dict) else float
    return "pool" if value == "pool" else converter.structure(value, kind)


converter.register_structure_hook_func(lambda hint: hint == Proportions, _composition)
