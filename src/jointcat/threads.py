"""The threads that BLAS would have used, which are held back from it and lent to whole blocks of clusters."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
_LONG = 0.003
"""In seconds. In a shorter task NumPy's calls are so brief that threads lose more at Python's lock than they gain."""
_MOST_THREADS = 4


class _Limit:
    """The limit is the whole process's, so the first piece of work sets it and the last one lifts it."""

    lock = threading.Lock()
    holders = 0
    threads = 1
    lifting = ExitStack()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The work is many small products, which the threads of BLAS only slow down. Also a decorator."""
    with _Limit.lock:
        if not _Limit.holders:
            _Limit.threads = min((library.num_threads for library in _blas().lib_controllers), default=1)
            _Limit.lifting.enter_context(_blas().limit(limits=1))
        _Limit.holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= 1
            if not _Limit.holders:
                _Limit.lifting.close()
                _Limit.threads = 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept, as a new thread must first fault in its memory. A forked `process` has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "jointcat")


class Tasks:
    """Like pieces of work that recur. They take threads once they have proved long, which changes no result."""

    def __init__(self) -> None:
        self._long = False

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """The results in order. Within `one_blas_thread`, on as many threads as BLAS had."""
        threads = min(_Limit.threads, _MOST_THREADS)
        if self._long and min(threads, len(items)) > 1:
            # NumPy keeps its handling of errors in the context.
            contexts = [copy_context() for _ in items]
            yield from _pool(threads, os.getpid()).map(lambda own, item: own.run(task, item), contexts, items)
            return
        began = time.thread_time()
        yield from map(task, items)
        self._long = time.thread_time() - began > _LONG * len(items)
