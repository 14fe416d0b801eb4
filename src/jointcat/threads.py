"""How the work uses the cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

_MOST_THREADS = 4


class _Limit:
    """The limit is the whole process's, so the first piece of work sets it and the last one lifts it."""

    lock = threading.Lock()
    holders = 0
    lifting = ExitStack()
    allowed = 1
    """The threads that BLAS had before, which is how users and joblib say how many cores to take."""


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The work is many small products, which the threads of BLAS only slow down. Also a decorator."""
    with _Limit.lock:
        if not _Limit.holders:
            _Limit.allowed = min((library["num_threads"] for library in _blas().info()), default=1)
            _Limit.lifting.enter_context(_blas().limit(limits=1))
        _Limit.holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= 1
            if not _Limit.holders:
                _Limit.lifting.close()
                _Limit.allowed = 1


def in_threads(work: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """`work` of each item, in order. It gains only where NumPy spends long on each call."""
    threads = min(_Limit.allowed, len(items), _MOST_THREADS)
    if threads < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        # The context carries NumPy's error settings.
        return [done.result() for done in [pool.submit(copy_context().run, work, item) for item in items]]
