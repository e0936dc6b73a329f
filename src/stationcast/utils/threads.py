"""A shared thread limit, so that nested work never oversubscribes the cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# A new thread starts from the default, so work inside `map_in_threads` stays serial.
_thread_limit = ContextVar("threads", default=1)


def count_cpu_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    """Let `map_in_threads` use `thread_count` threads (default: all cores).

    BLAS gets one thread, so results do not depend on `thread_count`.
    """
    token = _thread_limit.set(thread_count or count_cpu_cores())
    try:
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _thread_limit.reset(token)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to `items` within the current thread limit, keeping their order."""
    item_list = list(items)
    thread_count = min(_thread_limit.get(), len(item_list))
    if thread_count < 2:
        return [function(item) for item in item_list]
    pool = ThreadPoolExecutor(thread_count)
    try:
        return list(pool.map(function, item_list))
    finally:
        pool.shutdown(cancel_futures=True)
