"""Parquet files, with their types."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jointcat.errors import DataError
from jointcat.io.dtypes import unordered


def read_parquet(path: Path) -> pd.DataFrame:
    """The file's columns, and any named index as further ones."""
    try:
        with path.open("rb") as file:
            frame, schema = pd.read_parquet(file), pq.read_schema(file)
            fields = [field for field in schema if field.name in frame]
            # As floats, whole numbers with a null would merge long ids.
            if whole := [
                f.name for f in fields if pa.types.is_integer(f.type) and frame[f.name].dtype == float
            ]:
                frame[whole] = pd.read_parquet(file, columns=whole, dtype_backend="numpy_nullable")
    except pa.ArrowException as error:
        raise DataError(f"it is not a Parquet file that can be opened ({error})") from error
    for field in fields:
        if pa.types.is_dictionary(field.type) and not field.type.ordered and not schema.pandas_metadata:
            # Its categories follow the order of the rows, which must not choose a reference level.
            frame[field.name] = unordered(frame[field.name])
    return frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
