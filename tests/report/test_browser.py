"""The page in a browser: on a desktop and a phone, in the dark, on paper, and copied into a document."""

import json
import os
import re
import shutil
import subprocess
from html import escape
from pathlib import Path

import pytest

import jointcat as jc

from support.report_page import LEVELS, TITLE, UNITS, Page

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --dump-dom"
)
PAPER = 673  # A4 less the page's margins, in pixels


@pytest.fixture(scope="module")
def seen(written, tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    folder, wheeze = tmp_path_factory.mktemp("browser"), jc.datasets.load("wheeze")
    analysis = jc.analyze(
        "wheeze ~ age + smoking", wheeze, cluster="id", unit="age", associations=["M", "N", "I"]
    )
    analysis.to_html(folder / "report.html")
    page = (folder / "report.html").read_text("utf-8")
    # Without the page's own policy, so that escaping alone is tested.
    awkward, removed = re.subn(
        r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", written.read_text("utf-8")
    )
    assert removed == 1
    printed = re.sub(
        r"@media [^{]*", lambda rule: "@media all" if "print" in rule[0] else "@media not all", page
    )
    frames = {"awkward": (awkward, 1280), "wide": (page, 1280), "dark": (page, 1280)}
    frames |= {"narrow": (page, 390), "paper": (printed, PAPER)}
    body = "".join(
        f'<iframe id="{name}" width="{width}" style="color-scheme: {"dark" if name == "dark" else "light"}" '
        f'srcdoc="{escape(html)}"></iframe>'
        for name, (html, width) in frames.items()
    )
    probe = Path(__file__).with_name("probe.js").read_text()
    (file := folder / "frames.html").write_text(
        f'<meta charset="utf-8"><script>{probe}</script><body>{body}', "utf-8"
    )
    flags = FLAGS + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [chromium, *flags.split(), f"--user-data-dir={folder / 'profile'}", file.as_uri()]
    dom = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(Page(dom.partition("<body>")[2]).text[""])


def test_no_script_runs_and_nothing_is_requested(seen):
    assert (seen["title"], seen["scripts"], seen["requests"]) == (TITLE, 0, [])
    assert seen["images"] == [True] * 4
    assert {*LEVELS, UNITS[0]} <= set(seen["cells"])


def test_a_copied_table_keeps_each_heading_above_its_column(seen):
    tables = [[line.split("\t") for line in text.strip("\n").splitlines()] for text in seen["copies"]]
    assert len(tables) >= 6
    for header, *rows in tables:
        assert all(cell.strip() for cell in header)
        assert {len(row) for row in rows} == {len(header)}
    effects = dict(zip(*tables[0][:2], strict=True))
    assert effects["Covariate"] == "Age, per year"
    assert re.fullmatch(r"0\.\d\d \(0\.\d\d to \d\.\d\d\)", effects["Odds ratio (95% CI)"])
    assert (set(seen["spanned"]), seen["empty"]) == ({5}, 0)


def test_the_answers_fit_a_desktop_screen_and_the_contents_lead_on(seen):
    assert seen["firstScreen"] < 900
    assert len(seen["contents"]) >= 8
    assert all(link == heading for link, heading in seen["contents"])


def test_a_phone_shows_the_ratios_and_the_warnings_beside_their_names(seen):
    assert (seen["narrowWidth"], seen["narrowOutside"]) == (390, [])
    assert seen["narrowEffects"][:4] == ["Covariate", "Odds ratio (95% CI)", "p", "Age, per year"]
    name, code, _, llf, aic, _, warning = seen["narrowRanking"][-7:]
    assert (name, code, warning) == ("Susceptible subgroup", "N", "set aside") and float(aic) > -2 * float(
        llf
    )


def test_paper_and_phones_split_no_word(seen):
    assert seen["split"] == seen["paperOutside"] == []


def test_dark_mode_is_followed(seen):
    (paper, ink), (dark_paper, dark_ink) = seen["light"], seen["dark"]
    assert min(*paper, *dark_ink) > 200 > 60 > max(*ink, *dark_paper)
