"""The MkDocs hook: it adds the README and the reference to the site, and the output of every example."""

import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from mkdocs.utils import get_relative_url

import jointcat as jc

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
    if value.__module__.endswith((".structure", ".kernel", ".shape", ".clusters", ".specification")):
        return "For new structures"
    stated = issubclass(value, jc.Structure) or value.__module__.endswith((".survey", ".priors"))
    return "Models and designs" if stated else "Results"


def reference_path(name: str) -> str:
    """Classes have their own folder, as `fit` and `Fit` would be one file on some systems."""
    return f"reference/{'classes' if name[0].isupper() else 'functions'}/{name}.md"


def reference_page(name: str) -> str:
    """The instruction that has mkdocstrings write the page."""
    value = getattr(jc, name)
    target = value.__name__ if inspect.ismodule(value) else f"{value.__module__}.{name}"
    # A built-in structure's methods are those of `Structure`, and its users do not call them.
    members = "members: false" if section_of(name) == "Models and designs" else "inherited_members: true"
    return f"::: {target}\n    options:\n      {members}\n"


def on_config(config: MkDocsConfig) -> None:
    """List every public name in the navigation."""
    reference = next(tab["Reference"] for tab in config.nav if "Reference" in tab)
    for section in SECTIONS:
        names = [name for name in jc.__all__ if section_of(name) == section]
        reference.append({section: [{name: reference_path(name)} for name in names]})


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
