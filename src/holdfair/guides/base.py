"""What every guide is, and what a run offers one."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, Self

from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.core.reference import Reference
from holdfair.core.settings import Settings
from holdfair.guides.batch import Batch
from holdfair.guides.guard import Guard
from holdfair.guides.losses import LossFn, cross_entropy
from holdfair.guides.tally import Tally


class Workbench(Protocol):
    """A run's materials. Nothing is fitted until a guide asks for it."""

    settings: Settings
    loss_fn: LossFn
    groups: Any

    @property
    def positive(self) -> int | None:
        """The id of the class that TPRs are taken over, if there is one."""

    @property
    def holdout_share(self) -> float:
        """Of the training and holdout rows together."""

    def reference(self, kind: str) -> Reference: ...

    def noised_classifier(self) -> nn.Module: ...

    def draw_holdout(self, step: int, rows: int) -> Batch: ...


class Guide(ABC):
    """Turns a batch into the loss to train on. The model and the optimiser stay the caller's.

    `loss_fn(model, batch)` gives one loss for each row; the default is cross-entropy on rows of
    `(inputs, class_id)`. `groups` gives each training row's group, or maps several attributes to
    theirs. It feeds `tally`, and a guard that warns once if a group is being starved.
    """

    reference_kind: ClassVar[str | None] = None  # what `holdfair score` writes for this guide
    reads_holdout: ClassVar[bool] = True
    trains: ClassVar[tuple[str, ...]] = ("classifier",)
    keep = 1.0  # the share of a batch that is trained on

    def __init__(
        self,
        *,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
        reference: Reference | None = None,
    ) -> None:
        self.loss_fn = loss_fn
        if reference is not None and not isinstance(reference, Reference):
            raise HoldfairError("Give the guide a Reference. `Reference.load` reads a saved one.")
        if groups is None and reference is not None and reference.labels is not None:
            groups = {"class": reference.labels}
        self.tally = Tally(groups, None if reference is None else len(reference))
        self.guard = Guard(self.tally, reference.repair if reference else {})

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
                "This batch has no row ids. Wrap the data set, as in "
                "DataLoader(holdfair.indexed(train)), and pass each batch whole."
            )
        loss = self._loss(model, batch.to(next(model.parameters()).device))
        self.guard.watch()
        return loss

    @abstractmethod
    def _loss(self, model: nn.Module, batch: Batch) -> Tensor: ...
