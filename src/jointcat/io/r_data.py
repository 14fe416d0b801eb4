"""R's .rds and .RData files. rdata parses them, and runs nothing; its own frames would lose dates and labels."""

import lzma
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointcat.errors import DataError, listing
from jointcat.io.dtypes import default_text
from jointcat.io.labelled import with_value_labels
from jointcat.io.missing import Missing
from jointcat.io.spelling import fold

try:
    import rdata
except ImportError as error:
    raise DataError(
        'R\'s files need rdata. In the folder of jointcat: pip install ".[stats-files]"'
    ) from error

_VECTORS = ("LGL", "INT", "REAL", "STR")
_ATTRIBUTES = ("class", "names", "dim", "levels", "tzone", "label", "na_values", "na_range")
_UNREADABLE = (
    *(ValueError, NotImplementedError, AssertionError, LookupError, RecursionError, MemoryError),
    *(EOFError, lzma.LZMAError, zlib.error),
)
_SAVE_ALONE = 'In R, save the data frame alone: saveRDS(as.data.frame(x), "data.rds").'


def read_r(path: Path, name: str | None, missing: Missing, notes: list[str], *, labels: bool) -> pd.DataFrame:
    """The file's only data frame, or the one that is named."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of extensions and classes, which are judged here
            parsed = rdata.parser.parse_data(path.read_bytes())
            file = _Objects(parsed.extra.encoding or "utf-8")
            columns = file.columns(_chosen(file, parsed.object, name, notes), notes)
    except DataError:
        raise
    except _UNREADABLE as error:
        raise DataError(
            f"it is damaged, is not R's, or holds an object that cannot be read, such as a fitted model. {_SAVE_ALONE}"
        ) from error
    if not columns or not len(columns[0][0]):
        raise DataError("its data frame is empty.")
    frame = pd.concat([values for values, _ in columns], axis=1)
    frame = with_value_labels(frame, [own["labels"] for _, own in columns], missing, notes, labels=labels)
    frame.attrs["labels"] = {
        values.name: own["label"][0]
        for values, own in columns
        if len(own["label"]) == 1 and isinstance(own["label"][0], str)
    }
    return frame


class _Objects:
    """Reads the parts of rdata's parsed objects that a data frame needs, and no others."""

    def __init__(self, encoding: str) -> None:
        self._convert = rdata.conversion.SimpleConverter({}, default_encoding=encoding).convert
        self._encoding = encoding

    def named(self, pairs: Any) -> dict[str, Any]:
        """A pairlist, which holds a workspace or an object's attributes."""
        found = {}
        while pairs is not None and pairs.info.type.name == "LIST":
            found[self._convert(pairs.tag)], pairs = pairs.value
        return found

    def vector(self, item: Any) -> pd.Series:
        """Plain values, with NA as missing."""
        if item.info.type.name == "STR":
            text = [
                rdata.conversion.convert_char(cell, default_encoding=self._encoding) for cell in item.value
            ]
            if any(isinstance(cell, bytes) for cell in text):
                raise DataError(f"some of its text is not {self._encoding}. In R, mend it with iconv().")
            return pd.Series(text, dtype=object)
        values = pd.Series(np.ma.getdata(item.value))
        if not np.ma.is_masked(item.value):
            return values.astype(np.int64) if values.dtype.kind == "i" else values
        return values.astype("boolean" if values.dtype == bool else float).mask(item.value.mask)

    def attributes(self, item: Any) -> dict[str, Any]:
        """Each of those that matter as a list, and haven's value labels as a mapping from codes."""
        given = {key: v for key, v in self.named(item.attributes).items() if v.info.type.name in _VECTORS}
        found: dict[str, Any] = {
            key: self.vector(given[key]).tolist() if key in given else [] for key in _ATTRIBUTES
        }
        found["labels"] = {}
        if "labels" in given:
            codes, texts = self.vector(given["labels"]), self.attributes(given["labels"])["names"]
            found["labels"] = {
                code: text
                for code, text, out in zip(codes, texts, _absent(codes, found), strict=False)
                if not out
            }
        return found

    def columns(self, frame: Any, notes: list[str]) -> list[tuple[pd.Series, dict[str, Any]]]:
        """Each column that holds one value a row, with its attributes."""
        items = list(zip(self.attributes(frame)["names"], frame.value, strict=True))
        rows = self.named(frame.attributes).get("row.names")
        if rows is not None and rows.info.type.name == "STR":
            items.append(("row names", rows))
        found, skipped = [], []
        for name, item in items:
            own = self.attributes(item)
            if item.info.type.name in _VECTORS and np.prod(own["dim"][1:]) == 1:
                found.append((_typed(self.vector(item), own).rename(name), own))
            else:
                skipped.append(name)
        if skipped:
            notes.append(f"Columns that hold lists or matrices were skipped: {listing(skipped)}.")
        if declared := [values.name for values, own in found if own["na_values"] or own["na_range"]]:
            notes.append(f"The file's own missing codes were read as missing in {listing(declared)}.")
        return found


def _chosen(file: _Objects, top: Any, name: str | None, notes: list[str]) -> Any:
    objects, own = file.named(top) or {"": top}, file.attributes(top)
    if top.info.type.name == "VEC" and not own["class"]:
        objects = dict(zip(own["names"], top.value, strict=False))  # a named list
    frames = [key for key, item in objects.items() if "data.frame" in file.attributes(item)["class"]]
    if not frames:
        raise DataError(f"it holds no data frame. {_SAVE_ALONE}")
    wanted = [name] if name in frames else [key for key in frames if name is None or fold(key) == fold(name)]
    if not wanted:
        held = (
            f"Its data frames are {listing(frames, 40)}."
            if any(frames)
            else "Its one data frame has no name."
        )
        raise DataError(f"it has no data frame named '{name}'. {held}")
    if len(wanted) > 1:
        raise DataError(
            f"it holds several data frames: {listing(wanted, 40)}. Choose one with sheet= (--sheet)."
        )
    if len(objects) > 1:
        notes.append(f"The data frame '{wanted[0]}' was read, of the file's {len(objects)} objects.")
    return objects[wanted[0]]


def _absent(values: pd.Series, own: dict[str, Any]) -> pd.Series:
    """NA, and the missing codes that haven keeps from SPSS."""
    absent = values.isna() | values.isin(own["na_values"])
    return absent | values.between(*own["na_range"]) if own["na_range"] else absent


def _typed(values: pd.Series, own: dict[str, Any]) -> pd.Series:
    """A column as its R class means it."""
    kinds = own["class"]
    if "factor" in kinds:
        levels = ["<NA>" if level is None else level for level in own["levels"]]  # as after addNA()
        codes = values.fillna(0).astype(int) - 1
        return pd.Series(pd.Categorical.from_codes(codes, levels, ordered="ordered" in kinds))
    if "integer64" in kinds:
        whole = values.to_numpy().view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))
    if "Date" in kinds or "POSIXct" in kinds:
        seconds = values.where(np.isfinite(values)) * (86400 if "Date" in kinds else 1)
        times = pd.Series(np.round(seconds.to_numpy(float) * 1e6).astype("datetime64[us]"))
        zone = next(filter(None, own["tzone"]), "UTC")
        return times if "Date" in kinds else times.dt.tz_localize("UTC").dt.tz_convert(zone)
    if own["na_values"] or own["na_range"]:
        values = values.mask(_absent(values, own))
    return default_text(values) if values.dtype == object else values
