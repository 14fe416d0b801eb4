"""The MkDocs hook: it adds the README and the reference to the site, the output of every example, and the formulas."""

import html
import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from mkdocs.utils import get_relative_url

import jointcat as jc
from jointcat.cli import jointcat

ROOT = Path(__file__).parents[2]
OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "LICENSE": "licence.md",
    "src/jointcat/datasets/CREDITS.md": "credits.md",
}
SECTIONS = ("Functions", "Results", "Models and designs", "Errors and warnings", "For new structures")


def section_of(name: str) -> str:
    """Where the reference lists a public name."""
    value = getattr(jc, name)
    if not inspect.isclass(value):
        return "Functions"
    if issubclass(value, Exception):
        return "Errors and warnings"
    inner = (".structure", ".kernel", ".shape", ".clusters", ".specification", ".vocabulary")
    if value.__module__.endswith(inner):
        return "For new structures"
    stated = issubclass(value, jc.Structure) or value.__module__.endswith((".survey", ".priors", ".design"))
    return "Models and designs" if stated else "Results"


def reference_path(name: str) -> str:
    """Classes have their own folder, as `fit` and `Fit` would be one file on some systems."""
    return f"reference/{'classes' if name[0].isupper() else 'functions'}/{name}.md"


def guide_of(name: str) -> str:
    """The links to a name's guides, from the last cell of its row in interface.md."""
    index = (ROOT / "docs" / "interface.md").read_text("utf-8")
    row = re.search(rf"^(?=.*`jc\.{name}`)\|.*\| (\[.*) \|$", index, re.M)
    if not row:
        raise PluginError(f"docs/interface.md has no row that leads from `jc.{name}` to a guide.")
    return row[1].replace("](", "](../../")


def reference_page(name: str) -> str:
    """The instruction that has mkdocstrings write the page."""
    value = getattr(jc, name)
    target = value.__name__ if inspect.ismodule(value) else f"{value.__module__}.{name}"
    # A built-in structure's methods are those of `Structure`, and its users do not call them.
    members = "members: false" if section_of(name) == "Models and designs" else "inherited_members: true"
    return f"**Guide:** {guide_of(name)}\n\n::: {target}\n    options:\n      {members}\n"


def command_page(name: str) -> str:
    """A command's help, with its options as a table."""
    command = jointcat.commands[name]
    context = click.Context(command, info_name=f"jointcat {name}")
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    records = filter(None, (option.get_help_record(context) for option in options))
    rows = [f"| `{option}` | {re.sub(r'[][*|<_]', escaped, text)} |" for option, text in records]
    # Click marks a paragraph that it must not rewrap with a backspace.
    paragraphs = [
        f"```text{text[1:]}\n```" if text.startswith("\b") else text
        for text in inspect.cleandoc(command.help).split("\n\n")
    ]
    usage = f"```text\n{command.get_usage(context)}\n```"
    guide = "**Guide:** [The command line](../../interface.md#the-command-line)"
    table = "\n".join(["| Option | Meaning |", "|---|---|", *rows])
    return "\n\n".join([guide, f"# jointcat {name}", usage, *paragraphs, table])


def escaped(character: re.Match[str]) -> str:
    """A character that Markdown must not read as its own."""
    return f"&#{ord(character[0])};"


def on_config(config: MkDocsConfig) -> None:
    """List every public name in the navigation."""
    reference = next(tab["Reference"] for tab in config.nav if "Reference" in tab)
    for section in SECTIONS:
        names = [name for name in jc.__all__ if section_of(name) == section]
        reference.append({section: [{name: reference_path(name)} for name in names]})
    commands = [{name: f"reference/commands/{name}.md"} for name in sorted(jointcat.commands)]
    reference.insert(2, {"Commands": commands})


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages that are not in docs/, and run the examples."""
    for source, path in OUTSIDE.items():
        files.append(File.generated(config, path, abs_src_path=str(ROOT / source)))
    pages = [page for page in files.documentation_pages() if re.search("```(python|sh)", page.content_string)]
    with ThreadPoolExecutor(2) as pool:
        for outputs in pool.map(run_examples, pages):
            for path, content in outputs.items():
                files.append(File.generated(config, path, content=content))
    for name in jc.__all__:
        files.append(File.generated(config, reference_path(name), content=reference_page(name)))
    for name in jointcat.commands:
        files.append(File.generated(config, f"reference/commands/{name}.md", content=command_page(name)))
    return files


def run_examples(page: File) -> dict[str, bytes]:
    """Put the output into the page, and return its plots and reports. Each page gets a fresh interpreter."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary, f"{page.name}-output")
        command = [sys.executable, Path(__file__).with_name("examples.py"), page.abs_src_path, folder]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise PluginError(f"An example of {page.src_uri} failed:\n{done.stderr}")
        page.content_string = done.stdout
        beside = Path(page.src_uri).with_name(folder.name)
        return {(beside / file.name).as_posix(): file.read_bytes() for file in folder.iterdir()}


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Point the repository's links at the site's pages, and link `jc.name` to its reference."""
    # A search should lead to a guide before a name's own page or a row of the changelog.
    if page.file.src_uri.startswith(("reference/", "changelog", "bibliography")):
        page.meta["search"] = {"boost": 0.2}
    if words := config.extra["keywords"].get(page.file.src_uri):
        page.meta["tags"] = words

    if page.file.src_uri in OUTSIDE.values():
        markdown = markdown.replace("](docs/", "](")
    for source, path in OUTSIDE.items():
        markdown = re.sub(rf"\]\((\.\./)?{source}", f"]({path}", markdown)

    # In a table, GitHub needs a bar escaped even inside code, where Python-Markdown would show the backslash.
    markdown = re.sub(r"`[^`\n]*`", lambda code: code[0].replace(r"\|", "|"), markdown)

    def linked(found: re.Match[str]) -> str:
        if found[1] not in jc.__all__:
            return found[0]
        return f"[{found[0]}]({get_relative_url(reference_path(found[1]), page.file.src_uri)})"

    # The first alternatives pass over code blocks, headings and links.
    return re.sub(r"(?s:```.*?```)|^#.*|\[[^][]*\]\(|`jc\.(\w+)`", linked, markdown, flags=re.M)


def on_page_content(content: str, **kwargs: object) -> str:
    """Turn each formula into MathML, which browsers draw with no script or font from elsewhere."""

    def drawn(found: re.Match[str]) -> str:
        formula = convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")
        return f'<{found[1]} class="formula">{formula}</{found[1]}>'

    return re.sub(r'<(span|div) class="arithmatex">\\[([](.*?)\\[])]</\1>', drawn, content, flags=re.S)
