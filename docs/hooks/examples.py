"""Run the examples of one page, and print the page with their output.

    python docs/hooks/examples.py PAGE [FOLDER]

The plots and reports go to FOLDER. A comment such as ``<!-- assert fit.converged -->`` is run too: it guards a
claim that the text makes about the output.
"""

import io
import re
import shlex
import shutil
import sys
import textwrap
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from click.testing import CliRunner

from jointcat import JointcatWarning
from jointcat.cli import jointcat

EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```$|^<!-- (assert .*?) -->$", re.M | re.S)
WIDTH = 110
FILL = textwrap.TextWrapper(WIDTH, break_long_words=False, break_on_hyphens=False).fill


def run_python(code: str, filename: str, names: dict[str, object]) -> str:
    """What the code prints, after the package's warnings."""
    with redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error", RuntimeWarning)
        exec(compile(code, filename, "exec"), names)
    ours = (f"{w.category.__name__}: {w.message}" for w in caught if issubclass(w.category, JointcatWarning))
    return "".join(f"{line}\n" for line in dict.fromkeys(ours)) + printed.getvalue()


def run_commands(script: str) -> str:
    """The standard output of the script's jointcat commands. Other lines, such as pip's, are not run."""
    printed = []
    for line in re.findall(r"^jointcat (.*)", script.replace("\\\n", " "), re.M):
        words = shlex.split(line, comments=True)
        words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
        result = CliRunner().invoke(jointcat, words, catch_exceptions=False)
        if result.exit_code:
            raise RuntimeError(f"jointcat {line}\n{result.output}")
        if target:
            Path(target).write_text(result.stdout, "utf-8")
        else:
            printed.append(result.stdout)
    return "\n".join(printed)


def wrapped(printed: str) -> str:
    """Long sentences are wrapped. The rows of a table, which have runs of spaces, are not."""
    lines = printed.rstrip().splitlines()
    return "\n".join(line if "  " in line else FILL(line) for line in lines)


def collect_files(folder: Path) -> list[str]:
    """Move the open plots and the new reports to the folder, and give the Markdown that shows them."""
    shown = []
    for figure in map(plt.figure, plt.get_fignums()):
        name = f"plot-{len(list(folder.glob('*.png'))) + 1}.png"
        figure.savefig(folder / name, dpi=100, bbox_inches="tight")
        shown.append(f"![The plot that this example draws]({folder.name}/{name})")
    plt.close("all")
    for report in sorted(Path().glob("*.html")):
        shutil.move(report, folder / report.name)
        shown.append(f"[Open the {report.name} that this wrote]({folder.name}/{report.name}).")
    return shown


def with_output(page: Path, folder: Path) -> str:
    """The page's text, with what each example printed, drew and wrote below it."""
    text, names = page.read_text("utf-8"), {"__name__": "example"}

    def run(example: re.Match[str]) -> str:
        language, code, claim = example.groups()
        # The padding makes a traceback name the page's own line.
        padding = "\n" * text.count("\n", 0, example.start(3 if claim else 2))
        if claim:
            run_python(padding + claim, str(page), names)
            return ""
        printed = run_commands(code) if language == "sh" else run_python(padding + code, str(page), names)
        output = [f"```{{.text .output .no-copy}}\n{wrapped(printed)}\n```"] if printed.strip() else []
        if language == "sh" and output:
            output = ["<details><summary>Output</summary>", *output, "</details>"]
        return "\n\n".join([example[0], *output, *collect_files(folder)])

    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as empty, chdir(empty):
        return EXAMPLE.sub(run, text)


if __name__ == "__main__":
    plt.switch_backend("agg")
    page, *given = (Path(word).resolve() for word in sys.argv[1:])
    sys.stdout.buffer.write(with_output(page, given[0] if given else Path("build/plots").resolve()).encode())
