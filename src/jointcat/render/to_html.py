"""Documents as HTML. The templates escape all text."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from jointcat.render.document import Element

if TYPE_CHECKING:
    from jinja2 import Template


def write(elements: Iterable[Element]) -> str:
    """A fragment for a notebook."""
    return template("notebook.html").render(blocks=elements)


def page(title: str, elements: Iterable[Element]) -> str:
    """A file that stands alone."""
    return template("document.html").render(title=title, blocks=elements)


@cache
def template(name: str) -> "Template":
    """A file of `templates`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jointcat.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)
