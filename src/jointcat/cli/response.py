"""The response of the commands that take no formula."""

from jointcat.cli.inputs import Options
from jointcat.errors import DataError


def response_column(response: str | None, options: Options) -> str:
    """The column named after the data, or else the one that --stack makes."""
    if response is None and len(options["stack"]) != 1:
        raise DataError("Name the response after the data, or stack its columns with --stack NAME=A,B.")
    return response or str(options["stack"][0].partition("=")[0].strip())
