"""What every guide is, and what a run offers one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler

from holdfair.core.devices import may_not_block
from holdfair.core.errors import HoldfairError
from holdfair.core.settings import Settings
from holdfair.guided.batch import (
    Batch,
    Shortlist,
    ShortlistCollator,
    as_dataset,
    check_batch,
    check_dataset,
    collate,
    indexed,
    shortlisting,
)
from holdfair.guided.holdout import Holdout
from holdfair.guided.losses import LossFn, cross_entropy
from holdfair.guided.tally import Guard, Stateful, Tally
from holdfair.runs.reference import Reference

_CHECKED_BATCHES = 20  # each check syncs the device, and wrong data shows up early
_SHORT_BATCHES = 2  # a loader whose sizes vary may begin with this many short batches


class Workbench(Protocol):
    """What a run offers `Guide.for_run`. Nothing is fitted until a guide asks for it.

    Beside the members below, it has the run's `settings`, its `loss_fn`, and the training rows'
    `groups`.

    Examples:
        >>> class Plain(hf.Uniform):
        ...     @classmethod
        ...     def for_run(cls, bench):
        ...         return cls(loss_fn=bench.loss_fn, groups=bench.groups)
    """

    settings: Settings
    loss_fn: LossFn
    groups: Any  # a data frame with a row for each training row, and a column for each attribute

    @property
    def positive(self) -> int | None:
        """The id of the class that TPRs are taken over, if there is one."""

    @property
    def keep(self) -> float:
        """The share of candidates to train on."""

    @property
    def scoring_chunk(self) -> int | None:
        """How many candidates to score at a time, if not all."""

    @property
    def classes(self) -> int:
        """How many classes the label has."""

    def holdout(self, *, repaired: bool = True) -> Holdout:
        """A source of holdout batches, repaired as the run's settings ask."""

    def reference(self, kind: str) -> Reference:
        """The run's reference of this kind, which is fitted once and then stored."""

    def noised_classifier(self) -> nn.Module:
        """For a generator: the logit that a noised image came from the holdout."""


class Guide(Stateful, ABC):
    """Turns a batch into the loss to train on. The model and the optimiser stay the caller's.

    A subclass writes `for_run` and `batch_loss`. It lists in `saved` the attributes that change,
    and sets `reads_holdout = False` if it needs no holdout.

    Args:
        loss_fn: Gives each row's loss from `(model, data)`. The default is cross-entropy on rows of
            `(inputs, class_id)`.
        groups: Each training row's group, or a mapping from several attributes to theirs. It feeds
            `tally`, and a `guard` that warns once if a group is being starved.
        reference: A value for each training row, against which batches are checked.
        keep: The share of each batch to train on.
        repair: What a repair did, for the guard, if there is no reference.

    Examples:
        >>> guide, model = hf.Uniform(groups=regions), make_model()
        >>> for batch in guide.loader(train, batch_size=40):
        ...     guide.loss(model, batch).backward()
    """

    reference_kind: ClassVar[str | None] = None  # what `holdfair score` writes for this guide
    reads_holdout: ClassVar[bool] = True
    adds_holdout: ClassVar[bool] = False  # whether the model trains on the holdout's rows
    trains: ClassVar[tuple[str, ...]] = ("classifier",)
    compiles: ClassVar[bool] = True
    heads = 1  # the model has this many outputs for each class
    _is_lazy = False  # whether `_shortlist` narrows the candidates
    saved: ClassVar[tuple[str, ...]] = ("tally", "guard", "_largest_batch")

    def __init__(
        self,
        *,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
        reference: Reference | None = None,
        keep: float = 1.0,
        repair: Mapping[str, Any] | None = None,
    ) -> None:
        if reference is not None and not isinstance(reference, Reference):
            raise HoldfairError("Give the guide a Reference. `Reference.load` reads a saved one.")
        if not 0 < keep <= 1:
            raise HoldfairError(f"keep is {keep}. It is a share of the batch: above 0, at most 1.")
        if groups is None and reference is not None and reference.labels is not None:
            groups = {"class": reference.labels}
        self.loss_fn, self.keep = loss_fn, keep
        self.tally = Tally(groups, None if reference is None else len(reference))
        self.guard = Guard(self.tally, reference.repair if reference else repair or {})
        self._reference, self._largest_batch = reference, 0
        self._admitted = self._largest_admitted = 0  # not saved, so a resumed run is checked too

    @classmethod
    @abstractmethod
    def for_run(cls, bench: Workbench) -> Self:
        """Build the guide for `holdfair train` or a study."""

    @classmethod
    def cost(cls, settings: Settings) -> float:
        """A run's arithmetic, counted in uniform steps. It only feeds estimates of time."""
        return settings.steps

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """The scalar to call `backward` on. The batch is moved to the model's device."""
        if not isinstance(batch, Batch):
            raise HoldfairError(
                "This batch has no row ids. Load it with `guide.loader(train, batch_size)`, or "
                "wrap the data set in `holdfair.indexed`, and pass each batch whole."
            )
        self._admit(batch)
        if not isinstance(batch, Shortlist) and self._admitted <= _CHECKED_BATCHES:
            self._check_loaded_size(len(batch.rows))
        if self._is_lazy and not isinstance(batch, Shortlist):
            batch = batch.take(self._shortlist(batch.rows, batch))
        device = next(model.parameters()).device
        loss = self.batch_loss(model, batch.to(device, may_not_block(device)))
        self.guard.watch()
        return loss

    def loader(
        self, dataset: Any, batch_size: int, shuffle: bool = True, **options: Any
    ) -> DataLoader[Batch]:
        """A DataLoader that draws `batch_size` candidates, and reads only those that are needed."""
        dataset = self._checked_dataset(dataset)
        self._check_size(batch_size)
        if "batch_sampler" in options:
            raise HoldfairError(
                "The guide's loader makes its own batches. Give it a `sampler`, or give your "
                "`batch_sampler` to a DataLoader over `holdfair.indexed(train)`."
            )
        rows: Any = indexed(dataset)
        if (order := options.pop("sampler", None)) is None:
            generator = options.get("generator")
            order = RandomSampler(rows, generator=generator) if shuffle else SequentialSampler(rows)
        drop_last = options.pop("drop_last", False)
        batches = shortlisting(self.shortlist, order, batch_size, drop_last, self._is_lazy)
        collator = ShortlistCollator(options.pop("collate_fn", None) or collate)
        loader = DataLoader(rows, batch_sampler=batches, collate_fn=collator, **options)
        # torch sets a sequential sampler here, which Lightning would distribute in place of ours.
        vars(loader)["sampler"] = order
        return loader

    def shortlist(self, rows: Tensor) -> Tensor:
        """Of some candidates' ids, those whose data the guide needs."""
        return rows[self._shortlist(rows)] if self._is_lazy else rows

    def _shortlist(self, rows: Tensor, *loaded: Batch) -> Tensor:
        """The positions that a lazy guide picks among the candidates, without their data."""
        raise NotImplementedError

    @abstractmethod
    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """The method itself. It calls `tally.add` once, with the rows that it trains on."""

    def finished(self, model: nn.Module) -> nn.Module:
        """The model to predict with. Most guides leave it as it is."""
        return model

    def _admit(self, batch: Batch) -> None:
        self._admitted += 1
        if self._admitted <= _CHECKED_BATCHES:
            self._check_batch(batch)

    def _checked_dataset(self, given: Any) -> Any:
        check_dataset(dataset := as_dataset(given), len(self.tally.attributes), self._reference)
        if isinstance(holdout := getattr(self, "holdout", None), Holdout):
            holdout._require_like(given)
        return dataset

    def _size_problem(self, candidates: int) -> str | None:
        """Why the method would not work on batches of this size, and the remedy."""
        return None

    def _check_size(self, candidates: int) -> None:
        if candidates < 1:
            raise HoldfairError(f"batch_size is {candidates}, and must be 1 or more.")
        if problem := self._size_problem(candidates):
            raise HoldfairError(problem)

    def _check_loaded_size(self, candidates: int) -> None:
        """Check a user's batch size from the first few batches, or at once if far too small."""
        self._largest_admitted = max(self._largest_admitted, candidates, self._largest_batch)
        if self._admitted > _SHORT_BATCHES or self.keep * self._largest_admitted < 0.5:
            self._check_size(self._largest_admitted)

    def _check_batch(self, batch: Batch) -> None:
        check_batch(batch, len(self.tally.attributes), self._reference)

    def _kept(self, candidates: int) -> int:
        self._largest_batch = max(self._largest_batch, candidates)
        # An epoch's short last batch must not shrink to one row, which BatchNorm cannot train on.
        least = 2 if self.keep * self._largest_batch >= 2 else 1
        return max(least, round(self.keep * candidates))
