"""The bundled data sets, with their credits."""

from importlib.resources import as_file, files

import pandas as pd

from jointcat.errors import DataError, listing

_CATALOGUE = {
    "wesdr": (
        "2049 people, retinopathy level (10 to 60) of each eye; wide",
        "Wisconsin Epidemiologic Study of Diabetic Retinopathy: R. Klein, B. E. K. Klein and colleagues; "
        "as wesdr1 in the R package gss (GPL >= 2)",
    ),
    "wheeze": (
        "537 children, wheeze at ages 7 to 10; long",
        "Six Cities study, Steubenville; Fitzmaurice and Laird (1993); as ohio in the R package geepack",
    ),
    "eye_clinic": (
        "Synthetic: 300 people, vision (1 to 4) of 392 treated eyes at each visit over two years; long",
        "Synthetic",
    ),
    "gradings": ("Synthetic: 400 images, each graded 0 to 3 by 2 of 20 raters; long", "Synthetic"),
    "ward": ("Synthetic: 400 patients' state on days 0 to 28, from 1 (home) to 6 (dead); long", "Synthetic"),
    "pathologists": ("118 slides, 7 raters, carcinoma or not; wide, counts", "Landis and Koch (1977)"),
    "vision_women": ("7477 women, vision of each eye, 1 (worst) to 4; wide, counts", "Stuart (1955)"),
    "vision_men": ("3242 men, vision of each eye, 1 (worst) to 4; wide, counts", "Stuart (1953)"),
    "bilirubin": ("86 patients before and after treatment; wide, counts", "Walker (2002)"),
    "students": ("271 students, parents' style by political group; counts", "Braungart (1971)"),
    "hand_damage": (
        "386 patients, any damaged joint in each hand, by sex; wide, counts",
        "Toronto Psoriatic Arthritis Clinic, as tabulated in R. North's thesis",
    ),
}

_NO_YES = {"0": "No", "1": "Yes"}
_LABELS: dict[str, dict[str, str]] = {
    "wesdr": {
        "age": "Age (years)",
        "duration": "Duration of diabetes (years)",
        "hba1c": "HbA1c (%)",
        "urine_protein": "Urine protein grade",
        "insulin": "Insulin use",
        **{f"insulin[{code}]": text for code, text in _NO_YES.items()},
        **dict.fromkeys(["right", "left"], "Retinopathy level"),
    },
    "wheeze": {
        "wheeze": "Wheeze",
        "age": "Age (years)",
        "smoking": "Maternal smoking",
        **{f"{name}[{code}]": text for name in ("wheeze", "smoking") for code, text in _NO_YES.items()},
    },
    "eye_clinic": {
        "eye": "Eye",
        "day": "Time since first injection (days)",
        "sex": "Sex",
        "letters": "Visual acuity (letters)",
        "vision": "Vision band",
    },
    "gradings": {"quality": "Image quality", "grade": "Grade"},
    "ward": {"day": "Day", "age": "Age (years)", "state": "State", "state[1]": "Home", "state[6]": "Dead"},
    "pathologists": dict.fromkeys("ABCDEFG", "Carcinoma"),
    "vision_women": dict.fromkeys(["right", "left"], "Vision grade"),
    "vision_men": dict.fromkeys(["right", "left"], "Vision grade"),
    "hand_damage": {"sex": "Sex", **dict.fromkeys(["right", "left"], "Joint damage")},
}
# What each column's values stand for. `stack` makes the columns "cluster" and "unit".
_NOUNS = {
    "wesdr": {"id": "people", "cluster": "people", "unit": "eyes"},
    "wheeze": {"id": "children", "age": "visits"},
    "eye_clinic": {"patient": "people", "eye": "eyes", "day": "visits"},
    "gradings": {"image": "images", "rater": "raters"},
    "ward": {"patient": "patients", "day": "days"},
    "pathologists": {"cluster": "slides", "unit": "raters"},
    "vision_women": {"cluster": "women", "unit": "eyes"},
    "vision_men": {"cluster": "men", "unit": "eyes"},
    "bilirubin": {"cluster": "patients", "unit": "tests"},
    "students": {"cluster": "students"},
    "hand_damage": {"cluster": "patients", "unit": "hands"},
}


def names() -> list[str]:
    """List the bundled data sets.

    Returns
    -------
    list of str
        The names that `load` takes.
    """
    return list(_CATALOGUE)


def catalogue() -> pd.DataFrame:
    """Describe the bundled data sets.

    Returns
    -------
    pandas.DataFrame
        One row each, with its `name`, `content` and `credit`.
    """
    rows = [(name, *entry) for name, entry in _CATALOGUE.items()]
    return pd.DataFrame(rows, columns=["name", "content", "credit"])


def load(name: str) -> pd.DataFrame:
    """Read a bundled data set.

    Parameters
    ----------
    name : str
        One of `names`.

    Returns
    -------
    pandas.DataFrame
        Its ``attrs`` hold the ``"credit"``, and the ``"labels"`` and ``"nouns"`` that reports and tables use.
    """
    if name not in _CATALOGUE:
        raise DataError(f"There is no bundled data set '{name}'. Choose from {listing(_CATALOGUE)}.")
    with as_file(files(__name__) / f"{name}.csv") as path:
        frame = pd.read_csv(path)
    frame.attrs = {
        "credit": _CATALOGUE[name][1],
        "labels": dict(_LABELS.get(name, {})),
        "nouns": dict(_NOUNS[name]),
    }
    return frame
