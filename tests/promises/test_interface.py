"""Every public name, argument and flag. A line may be added to interface.txt, and none may go."""

import inspect
from importlib import import_module
from pathlib import Path

import holdfair
from holdfair import metrics
from holdfair.cli import main

ADAPTERS = {
    "diffusers": ["denoising_loss"],
    "lightning": ["GuideCallback"],
    "transformers": ["GuidedTrainer", "metrics_by_group", "sequence_loss"],
}


def arguments(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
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
    modules = {holdfair: holdfair.__all__, metrics: metrics.__all__}
    modules |= {import_module(f"holdfair.integrations.{m}"): ADAPTERS[m] for m in ADAPTERS}
    for module, names in modules.items():
        for name in names:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for name, command in main.commands.items():
        for each in command.params:
            yield from (f"holdfair {name} {flag}" for flag in each.opts + each.secondary_opts)


def test_the_interface_is_the_pinned_one():
    pinned = Path(__file__).with_name("interface.txt").read_text().splitlines()
    assert set(interface()) == set(pinned)
