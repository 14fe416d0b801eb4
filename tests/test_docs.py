"""Every example in the README and the manual runs, and every link leads somewhere."""

import re
from pathlib import Path

import pytest

from docs.hooks.examples import with_output
from jointcat.model import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HIDDEN = r"  \.\.\.  |\S\.\.\.( |$)"  # columns left out, or a cell cut short


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_KINDS", registry._KINDS.copy())  # a page may register a structure
    languages = re.findall(r"^```(\w*)\n.*?^```$", page.read_text("utf-8"), re.M | re.S)
    assert set(languages) <= {"python", "sh", "text"}, "a block does not say how it runs"
    monkeypatch.setenv("COLUMNS", "80")
    outputs = re.findall(r"^```\{.text .output.*?^```$", with_output(page, tmp_path), re.M | re.S)
    assert [output for output in outputs if re.search(HIDDEN, output, re.M)] == [], "pandas hides the answer"


def test_a_false_claim_fails_its_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\nprint(x + 41)\n```\n\n<!-- assert x == 1 -->\n")
    assert "42" in with_output(page, tmp_path)
    page.write_text("```python\nx = 2\n```\n\n<!-- assert x == 1 -->\n")
    with pytest.raises(AssertionError):
        with_output(page, tmp_path)


def test_links_resolve_and_the_readme_leads_to_every_page():
    links = {}
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
        links[page] = {(page.parent / target).resolve() for target in re.findall(r"\]\(([^)#:]+)[)#]", prose)}
        assert [target for target in links[page] if not target.exists()] == [], page.name
    listed = links[PAGES[0]]
    reached = listed.union(*(links.get(page, ()) for page in listed))
    assert [page.name for page in PAGES[1:] if page not in reached] == []
