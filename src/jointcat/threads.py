"""The limit on the threads of BLAS."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController


class _Limit:
    """The limit is the whole process's, so the first piece of work sets it and the last one lifts it."""

    lock = threading.Lock()
    holders = 0
    lifting = ExitStack()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The work is many small products, which the threads of BLAS only slow down. Also a decorator."""
    with _Limit.lock:
        if not _Limit.holders:
            _Limit.lifting.enter_context(_blas().limit(limits=1))
        _Limit.holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= 1
            if not _Limit.holders:
                _Limit.lifting.close()
