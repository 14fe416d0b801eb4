"""Every example in the README and the manual runs, and every link leads somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from jointcat.cli import jointcat

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S):
        assert language in ("python", "sh", "text"), f"a block in {page.name} does not say how it runs"
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        for line in block.replace("\\\n", " ").splitlines() if language == "sh" else []:
            if line.startswith("jointcat "):
                words = shlex.split(line, comments=True)[1:]
                words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
                result = CliRunner().invoke(jointcat, words, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"
                if target:
                    Path(target).write_text(result.stdout, "utf-8")


def test_links_resolve_and_the_readme_lists_every_page():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
        for target in re.findall(r"\]\(([^)#:]+)[)#]", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
