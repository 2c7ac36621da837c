"""Every public name, argument and flag. A line may be added to interface.txt, and none may go."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import holdfair
from holdfair.audit import Audit, Plan
from holdfair.cli import main
from holdfair.core.settings import Settings
from holdfair.core.verdict import Verdict
from holdfair.corpus.result import KeptGroup, Selection
from holdfair.guided.tally import Tally
from holdfair.labels.checking.plan import CheckPlan
from holdfair.labels.result import Bias, GroupLabels, LabelCheck
from holdfair.labels.sources import Source
from holdfair.metrics.breakdown import Disparity, Group
from holdfair.metrics.classification import GroupMetrics
from holdfair.metrics.estimates import Estimate
from holdfair.metrics.gaps import Gap
from holdfair.metrics.paired import Comparison

ADAPTERS = {
    "diffusers": ["denoising_loss"],
    "lightning": ["GuideCallback"],
    "transformers": ["GuidedTrainer", "metrics_by_group", "sequence_loss"],
    "trl": ["GuidedSFTTrainer"],
}


# What public functions hand back, which users read and never build.
RESULTS = Audit, Bias, Comparison, Estimate, Gap, GroupLabels, GroupMetrics, LabelCheck, Plan, Tally
RESULTS += CheckPlan, Source, Disparity, Group, KeptGroup, Selection, Verdict
# Other packages of holdfair call these, and the reference does not list them.
INTERNAL = r"\.(with_forecast|with_regions|group_sums|check|rows_of)\b"
INTERNAL += r"|Model\.__init__|Verdict\.(combined|from_dict|led_by|with_caution)"


def arguments(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name == "self":
            continue
        position = "" if each.kind is each.KEYWORD_ONLY else f"{place}: "
        default = getattr(each.default, "__name__", None) or repr(each.default)
        yield f"{name}({position}{each.name}{'' if each.default is each.empty else f'={default}'})"


def members(name, thing):
    if not inspect.isclass(thing):
        yield from arguments(name, thing)
        return
    yield name
    for member, value in vars(thing).items():
        if member == "__init__" or not member.startswith("_"):
            is_method = inspect.isfunction(value) or isinstance(value, classmethod)
            label = f"{name}.{member}"
            yield from arguments(label, getattr(thing, member)) if is_method else [label]


def interface():
    return {line for line in everything() if not re.search(INTERNAL, line)}


def everything():
    modules = {holdfair: holdfair.__all__}
    modules |= {import_module(f"holdfair.integrations.{m}"): ADAPTERS[m] for m in ADAPTERS}
    for module, names in modules.items():
        for name in names:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for result in RESULTS:
        names = {*dir(result), *getattr(result, "__dataclass_fields__", ())}
        yield from (f"{result.__name__}.{name}" for name in names if not name.startswith("_"))
    for name, command in main.commands.items():
        for each in command.params:
            yield from (f"holdfair {name} {flag}" for flag in each.opts + each.secondary_opts)


def test_every_setting_is_a_flag_of_train():
    assert set(vars(Settings())) <= {each.name for each in main.commands["train"].params}


def test_the_interface_is_the_pinned_one():
    pinned = Path(__file__).with_name("interface.txt").read_text().splitlines()
    assert interface() == set(pinned)
