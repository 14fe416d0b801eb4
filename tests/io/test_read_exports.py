"""Qualtrics' headings, and cells of free text."""

import csv

import numpy as np
import pandas as pd
import pytest

import jointcat as jc

from support import shared

SURVEY = shared.CASES / "survey_header_rows.csv"
NAMES, QUESTIONS, IDS, *PEOPLE = SURVEY.read_text().splitlines()


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return jc.read(tmp_path / "data.csv", **options)

    return from_text


def test_qualtrics_headings_are_labels_and_not_people():
    frame = jc.read(SURVEY)
    assert len(frame) == 40 and set(frame["Q1"]) == {"No", "Yes"}
    assert frame.attrs["labels"]["Q2"] == "Would you floss next week?"


@pytest.mark.parametrize(
    "lines",
    [
        [NAMES, IDS, *PEOPLE],
        [NAMES, QUESTIONS, IDS.replace('""', "'"), *PEOPLE],
        [NAMES, QUESTIONS, IDS, *PEOPLE[:9], NAMES, QUESTIONS, IDS, *PEOPLE[9:]],
        ["Flossing survey", "", NAMES, QUESTIONS, IDS, *PEOPLE],
    ],
    ids=["questions deleted", "single quotes", "two exports joined", "title"],
)
def test_other_forms_of_the_export_have_the_same_people(read, lines):
    pd.testing.assert_frame_equal(read("\n".join(lines)), jc.read(SURVEY))


def test_headings_sorted_in_among_the_data_are_refused(read):
    with pytest.raises(jc.DataError, match="row 43 is a heading of a Qualtrics export"):
        read("\n".join([NAMES, QUESTIONS, *PEOPLE, IDS]))


def test_tabs_in_a_cell_of_many_lines_are_no_separator():
    path = shared.CASES / "multiline_cell.csv"
    frame = jc.read(path)
    assert frame.shape == (39, 5) and frame["second"].equals(pd.read_csv(path)["second"])


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " "])
@pytest.mark.parametrize("style", ["doubled", "write.table"])
def test_any_text_in_quotes_comes_back(read, separator, style):
    rng = np.random.default_rng(0)
    pieces = ["word", ",", ";", "\t", "|", " ", " \n ", "\r\n", '"', "\\d", "'"]
    notes = ["a" + "".join(rng.choice(pieces, size)) + "z" for size in [2000, *rng.integers(1, 12, 20)]]
    notes += ["long, " * 30_000 + "end", 'he said "no"', "C:\\"]
    quote = '""' if style == "doubled" else '\\"'
    rows = [[str(i), '"' + note.replace('"', quote) + '"', "1"] for i, note in enumerate(notes)]
    limit = csv.field_size_limit()
    frame = read("".join(separator.join(row) + "\n" for row in [['"id"', '"note"', '"y"'], *rows]))
    assert frame["note"].tolist() == notes
    assert csv.field_size_limit() == limit


def test_a_long_cell_needs_no_quotes(read):
    assert read(f"id,genome,y\n1,{'ACGT' * 50_000},0\n2,A,1\n")["genome"].str.len().tolist() == [200_000, 1]
