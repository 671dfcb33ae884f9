"""Every public name, parameter and flag is kept for ever, so none may come or go by accident."""

import dataclasses
import enum
import inspect
import pkgutil
from pathlib import Path

import pytest

import lowbit
import lowbit.backend
from lowbit._cli import _parser


def members(kind):
    """Those that lowbit wrote, also in a base class."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("lowbit")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(name for name in names if not name.startswith("_") or name == "__call__")


def public_objects():
    for module in (lowbit, lowbit.backend):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield path, value
            if inspect.isclass(value):
                yield from (
                    (f"{path}.{each}", getattr(value, each, None)) for each in members(value)
                )


def parameters(value):
    if inspect.isclass(value) and not issubclass(value, enum.Enum):
        value = value.__init__
    if not inspect.isfunction(value) and not inspect.ismethod(value):
        return ""
    found = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
    bare = (each.replace(annotation=each.empty, default=each.empty) for each in found)
    return str(inspect.Signature(bare))


def command_lines():
    (commands,) = (action for action in _parser()._actions if action.choices)
    for name, parser in commands.choices.items():
        for action in parser._actions:
            choices = ["|".join(map(str, action.choices))] if action.choices else []
            yield " ".join(["lowbit", name, *(action.option_strings or [action.metavar]), *choices])


def test_the_surface_is_the_one_that_is_listed():
    listed = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
    actual = [*(path + parameters(value) for path, value in public_objects()), *command_lines()]
    assert set(actual) == set(listed)


def test_nothing_else_looks_public():
    assert {name for name in vars(lowbit) if name[0] != "_"} - {"torch"} == {
        *lowbit.__all__,
        "backend",
    }
    modules = [each.name for each in pkgutil.iter_modules(lowbit.__path__)]
    assert [name for name in modules if name[0] != "_"] == ["backend", "torch"]


@pytest.mark.parametrize(
    "is_kind", [inspect.isclass, inspect.isroutine, property.__instancecheck__]
)
def test_every_class_function_and_property_has_a_docstring(is_kind):
    docs = {path: value.__doc__ for path, value in public_objects() if is_kind(value)}
    assert docs
    # A dataclass without one gets its signature.
    assert not [path for path, doc in docs.items() if not doc or doc.startswith(f"{path[7:]}(")]
