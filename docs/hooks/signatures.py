"""A Griffe extension: each argument's type and default come from the signature, and codes link to their meanings.

Left alone, Griffe takes the first of several options for the default, and gives arguments that share an entry the
type of the first.
"""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name
from types import UnionType
from typing import Union, get_args, get_origin

import griffe
from numpy.typing import ArrayLike

import jointcat as jc
from jointcat.data.frames import Frame


def code_anchors() -> dict[str, str]:
    """The section of models.md whose table defines each association code."""
    anchors = {}
    text = (Path(__file__).parents[1] / "models.md").read_text("utf-8")
    for title, body in re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)", text, re.M | re.S):
        if "| Code |" in body:
            codes = re.findall("`(.*?)`", " ".join(re.findall(r"^\| ([^|]*)", body, re.M)))
            anchors |= dict.fromkeys(codes, title.lower().replace(" ", "-"))
    return anchors | dict.fromkeys(["LM", "NM"], anchors["M"])  # defined below that table


ANCHORS = code_anchors()


def type_of(annotation: object) -> str:
    """An annotation with its options spelt out, and without modules."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    words = {}
    for alias, word in [(ArrayLike, "array_like"), (Frame, "DataFrame")]:
        if all(member in members for member in get_args(alias)):
            words |= dict.fromkeys(get_args(alias), word)
    text = " | ".join(dict.fromkeys(words.get(own) or inspect.formatannotation(own) for own in members))
    text = re.sub(r"\b(?:\w+\.)+(?=\w)", "", annotation if isinstance(annotation, str) else text)
    text = re.sub(r"ndarray\[.*?dtype\[\w+\]\]", "ndarray", text).replace("NoneType", "None")
    return re.sub(r"Literal\[(.*?)\]", lambda found: found[1].replace(", ", " | "), text)


def linked(name: str, description: str) -> str:
    """The description, with links from "as in `fit`" and from association codes."""

    def function(found: re.Match[str]) -> str:
        return f"[{found[0]}](../functions/{found[1]}.md)" if found[1] in jc.__all__ else found[0]

    def code(found: re.Match[str]) -> str:
        return f"[{found[0]}](../../models.md#{ANCHORS[found[1]]})" if found[1] in ANCHORS else found[0]

    description = re.sub(r"(?<=[Aa]s in )`([a-z_]+)`", function, description)
    return re.sub("``(.*?)``", code, description) if name.startswith("association") else description


class FromSignatures(griffe.Extension):
    """Rewrite the parsed entries of every docstring."""

    def on_object(self, *, obj: griffe.Object, **kwargs: object) -> None:
        """Called once for each object of the loaded package."""
        if not (obj.docstring and (obj.is_function or obj.is_class)):
            return
        for section in obj.docstring.parsed:
            if isinstance(section, griffe.DocstringSectionParameters):
                parameters = inspect.signature(resolve_name(obj.path)).parameters
                for entry in section.value:
                    own = parameters[entry.name.lstrip("*")]
                    entry.default = None if own.default is own.empty else repr(own.default)
                    entry.description = linked(entry.name, entry.description)
                    entry.annotation = type_of(own.annotation)
