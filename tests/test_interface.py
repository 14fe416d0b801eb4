"""Everything that `jointcat` exports is documented, in its docstring and in the manual."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import griffe
import pandas as pd
import pytest

import jointcat as jc
from docs.hooks.pages import command_page, guide_of
from docs.hooks.signatures import FromSignatures
from jointcat.cli import jointcat

BUILT_ELSEWHERE = (Exception, pd.DataFrame, jc.Summary)  # their constructors are not the package's


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("jointcat")


def members(name):
    """What users reach through an exported name: itself, and the public members that the package defines."""
    value = getattr(jc, name)
    found = {name: value}
    if inspect.ismodule(value):
        found |= {f"{name}.{key}": own for key, own in vars(value).items() if is_in(own, value)}
    for base in filter(is_ours, value.__mro__ if inspect.isclass(value) else ()):
        for key, own in vars(base).items():
            if isinstance(own, property | cached_property) or (inspect.isroutine(own) and is_ours(own)):
                found[f"{name}.{key}"] = getattr(value, key)
    return {key: own for key, own in found.items() if "._" not in key}


def is_in(value, module):
    return getattr(value, "__module__", None) == module.__name__


def section(docstring, title):
    """The entries of a numpydoc section that have a description."""
    found = re.search(rf"^(?:{title})\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", docstring, re.M | re.S)
    lines = re.findall(r"^(\S.*)\n +\S", found[1], re.M) if found else []
    return {name.strip(" *") for line in lines for name in line.partition(" :")[0].split(",")}


def faults(value):
    docstring = inspect.getdoc(value) or ""
    if not docstring or re.match(r"\w+\(.*\)$", docstring):  # a dataclass makes up one of that form
        yield "has no docstring"
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BUILT_ELSEWHERE)):
        return
    signature = inspect.signature(value)
    taken = {name for name in signature.parameters if name not in ("self", "cls")}
    documented = section(docstring, "Parameters")
    if stale := documented - taken:
        yield f"documents {sorted(stale)}, which it does not take"
    if inspect.isclass(value):
        documented |= section(docstring, "Attributes")
    elif signature.return_annotation is not None and not re.search(r"^(Returns|Yields)\n-", docstring, re.M):
        yield "does not say what it returns"
    if lacking := {name for name in taken - documented if not name.startswith("_")}:
        yield f"does not document {sorted(lacking)}"


@pytest.mark.parametrize("name", jc.__all__)
def test_a_public_name_is_documented(name):
    found = [f"{key} {fault}" for key, value in members(name).items() for fault in faults(value)]
    assert ".md" in guide_of(name)
    assert not found, "\n".join(found)


def signatures():
    for name in jc.__all__:
        for key, value in members(name).items():
            value = getattr(value, "fget", None) or getattr(value, "func", value)
            if callable(value) and not (inspect.isclass(value) and issubclass(value, BUILT_ELSEWHERE)):
                yield key, value, inspect.signature(value)


def test_every_class_that_a_user_can_hold_is_exported():
    held = {}
    for key, value, signature in signatures():
        fields = signature.parameters.values() if inspect.isclass(value) else ()
        for annotation in [signature.return_annotation, *(f.annotation for f in fields if f.name[0] != "_")]:
            held |= dict.fromkeys(re.findall(r"jointcat\.[\w.]+\.(\w+)", str(annotation)), key)
    assert {"Fit", "Check", "Loo"} <= held.keys()
    assert {name: key for name, key in held.items() if name not in jc.__all__} == {}


def test_an_argument_that_lists_its_options_has_a_literal_type():
    options = {
        f"{key}({name}=)": str(parameter.annotation)
        for key, value, signature in signatures()
        for name, parameter in signature.parameters.items()
        if re.search(rf"^{name} : {{", inspect.getdoc(value) or "", re.M)
    }
    assert "gee(working=)" in options
    assert [name for name, annotation in options.items() if "Literal" not in annotation] == []


@pytest.fixture(scope="module")
def reference():
    """The entries that the site prints for a function's arguments, by name."""
    package = griffe.load(
        "jointcat",
        search_paths=[Path(__file__).parents[1] / "src"],
        docstring_parser="numpy",
        extensions=griffe.load_extensions(FromSignatures),
    )

    def entries(value):
        docstring = package[f"{value.__module__}.{value.__qualname__}".removeprefix("jointcat.")].docstring
        parsed = docstring.parsed if docstring else []  # an override may have none of its own
        return {
            entry.name: entry for part in parsed if part.kind.value == "parameters" for entry in part.value
        }

    return entries


def test_the_reference_prints_every_default_as_the_signature_has_it(reference):
    for key, value, signature in signatures():
        for name, entry in reference(value).items():
            default = signature.parameters[name.lstrip("*")].default
            assert entry.default == (None if default is inspect.Parameter.empty else repr(default)), (
                key,
                name,
            )
    assert reference(jc.fit)["dropout"].default == "None"
    assert reference(jc.Regression.risk_ratios)["over"].default == "'data'"


def test_arguments_that_share_an_entry_keep_their_own_types(reference):
    types = {name: entry.annotation for name, entry in reference(jc.analyze).items()}
    assert (types["formula"], types["data"], types["survey"]) == ("str", "DataFrame", "Survey | None")
    assert types["margins"] == "'cumulative' | 'adjacent' | 'nominal'"


def test_every_association_code_in_the_reference_links_to_its_meaning(reference):
    description = reference(jc.fit)["association"].description
    assert "[``L-odds``](../../models.md#classes-and-chains-on-the-odds-scale)" in description
    assert re.findall("``(.*?)``", re.sub(r"\[.*?\]", "", description)) == ["+"]


@pytest.mark.parametrize("name", jointcat.commands)
def test_a_command_has_its_options_in_the_reference(name):
    page = command_page(name)
    options = [option for own in jointcat.commands[name].params for option in own.opts if option[0] == "-"]
    assert [option for option in options if option not in page] == []
