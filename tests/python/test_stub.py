"""_core.pyi against the extension. mypy's stubtest cannot read the signatures of nanobind."""

import ast
import re
from pathlib import Path

import pytest

from lowbit import _core

STUB = ast.parse(Path(_core.__file__).with_name("_core.pyi").read_text())


def declared(scope):
    """The public names and constructors."""
    nodes = {
        node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", "_"): node
        for node in scope.body
    }
    return {name: node for name, node in nodes.items() if is_public(name)}


def is_public(name):
    return name == "__init__" or not name.startswith("_")


def shape(function):
    return [each.arg for each in function.args.args], len(function.args.defaults)


SCOPES = [(STUB, _core)] + [
    (node, getattr(_core, node.name)) for node in STUB.body if isinstance(node, ast.ClassDef)
]


@pytest.mark.parametrize(("scope", "actual"), SCOPES, ids=[each.__name__ for _, each in SCOPES])
def test_the_stub_has_the_extensions_names_and_parameters(scope, actual):
    nodes = declared(scope)
    members = {name: member for name, member in vars(actual).items() if is_public(name)}
    if not hasattr(members.get("__init__"), "__nb_signature__"):
        members.pop("__init__", None)  # Python cannot make one.
    assert nodes.keys() == members.keys()
    for name, node in nodes.items():
        member = members[name]
        if isinstance(node, ast.ClassDef):
            bases = [base.__name__ for base in member.__bases__ if base is not object]
            assert list(map(ast.unparse, node.bases)) == bases, name
        elif isinstance(node, ast.AnnAssign):
            assert member.fset is not None, name
        elif isinstance(member, property):
            assert list(map(ast.unparse, node.decorator_list)) == ["property"], name
        else:
            ((signature, *_),) = member.__nb_signature__
            # A default is written as a backslash and its index.
            (function,) = ast.parse(re.sub(r"\\=?", "", signature) + ": ...").body
            if unnamed := function.args.posonlyargs:
                assert len(node.args.posonlyargs + node.args.args) == len(unnamed), name
            else:
                assert shape(node) == shape(function), name
