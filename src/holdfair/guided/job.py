"""A guided run: its inputs, its guide and its learner."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holdfair.core.errors import HoldfairError
from holdfair.core.process_group import launched_processes
from holdfair.core.settings import ESTIMATOR, Settings
from holdfair.core.split import Split
from holdfair.guided.guides import guide_named, settings_read_by, shipped_guides
from holdfair.guided.guides.weightings import WEIGHTINGS
from holdfair.model.learner import Learner
from holdfair.model.linear import Linear
from holdfair.model.trees import Trees
from holdfair.runs.inputs import RunInputs, settings_of_model


@dataclass(frozen=True)
class Job(RunInputs):
    """The inputs of a run that a guide steers."""

    def __post_init__(self) -> None:
        name, kind = self.settings.guide, self.settings.declared.objective
        if self.guide.reads_holdout and self.holdout is None:
            raise HoldfairError(
                f"The guide {name!r} needs a holdout. Give --holdout, or draw one from the "
                "training rows with --split."
            )
        if self.settings.generates and self.encoding.image is None:
            raise HoldfairError("A U-Net generates images, and these rows have none. Give images.")
        if kind not in self.guide.trains:
            suited = " or ".join(n for n, guide in shipped_guides().items() if kind in guide.trains)
            raise HoldfairError(
                f"The guide {name!r} cannot train a {kind} such as {self.settings.model!r}. "
                f"Use {suited}, or another --model."
            )
        if self.settings.compile and not self.guide.compiles:
            raise HoldfairError(
                f"The guide {name!r} takes derivatives that torch.compile cannot. "
                "Leave out --compile."
            )

    @property
    def guide(self) -> Any:
        return guide_of(self.settings)

    @property
    def reads(self) -> tuple[str, ...]:
        return settings_read(self.settings)


def settings_read(settings: Settings) -> tuple[str, ...]:
    """The names of the settings that a run's model, guide and any reference model read."""
    names = *settings_of_model(settings), *settings_read_by(settings.guide)
    return (*names, *settings.of_reference.declared.reads) if "reference_model" in names else names


def learner_for(settings: Settings, train: Split, work: Path | None = None) -> Learner:
    """The learner for these settings. `work` is the path prefix of a network's checkpoints."""
    seed, criterion = settings.seed, settings.reference_criterion
    if settings.model == "trees":
        return Trees(seed, criterion, settings.learning_rate, settings.rounds, settings.leaves)
    if settings.model == "linear":
        return Linear(seed, criterion, settings.penalty)
    if settings.model == ESTIMATOR:
        raise HoldfairError("Give your own estimator from Python, as `fit_model(model=estimator)`.")
    from holdfair.guided.network_learner import Network

    return Network.for_run(settings, train, work)


def guide_of(settings: Settings) -> Any:
    """A `Guide` class, or the `Weighting` that does its work for a model that has no steps."""
    if not settings.declared.in_steps and settings.guide in WEIGHTINGS:
        return WEIGHTINGS[settings.guide]
    return guide_named(settings.guide)


def require_trainable(settings: Settings) -> None:
    if settings.declared.in_steps:
        return
    if not getattr(guide_of(settings), "weigh", None):
        able = ", ".join(name for name, each in WEIGHTINGS.items() if each.weigh)
        raise HoldfairError(
            f"The guide {settings.guide!r} steers a network step by step, and --model "
            f"{settings.model} fits all its rows at once. Use one of {able}; or train a network "
            f"with --reference-model {settings.model}."
        )
    if launched_processes() > 1:
        raise HoldfairError(
            f"--model {settings.model} uses every core of one process. Start it without a launcher."
        )
