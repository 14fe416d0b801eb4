"""Finding a column by the name that a user gave."""

import pandas as pd

from jointcat.errors import DataError, listing
from jointcat.io.spelling import fold


def position(frame: pd.DataFrame, name: str, role: str = "column") -> int:
    """Where a column is: by its exact name, else whatever its letter case, spaces and underscores."""
    for key in (str, fold, lambda label: fold(label).replace("_", "").replace(" ", "")):
        found = [j for j, label in enumerate(frame.columns) if key(label) == key(name)]
        if len(found) > 1:
            rivals = listing(frame.columns[found])
            raise DataError(f"Several columns could be the {role} '{name}': {rivals}. Rename them.")
        if found:
            return found[0]
    hint = ""
    if name in frame.index.names:
        hint = " It is in the index: use data.reset_index()."
    elif frame.attrs.get("reading"):
        hint = " If those are not the file's column names, give their row with header= (--header)."
    raise DataError(f"The {role} '{name}' is not in the data. The columns are {listing(frame, 40)}.{hint}")
