"""Using every core on a stream of work, in bounded memory."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

ALONE_SECONDS = 0.3
BATCH_ITEMS, BATCH_BYTES, HUGE_BYTES = 32, 8 << 20, 256 << 20

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[int], object]
"""Told how many more images are done."""


def silent(_images: int) -> None:
    """The progress of a caller who does not want to know."""


def in_threads(work: Callable[[T], R], items: Iterable[T], threads: int = 0) -> Iterator[R]:
    """Like `map`. The items are drawn in the calling thread, a few ahead of the results."""
    threads = threads or len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_processes(
    work: Callable[[T], R], items: Iterable[T], weight: Callable[[T], int] = lambda _: 0
) -> Iterator[R]:
    """Like `map`, for work that holds the interpreter. `weight` is an item's size in bytes.

    Starting the processes takes half a second, so the work begins here, and a short job ends here.
    """
    remaining, cores = iter(items), len(os.sched_getaffinity(0))
    started = time.monotonic()
    for item in remaining:
        yield work(item)
        if cores > 1 and time.monotonic() - started > ALONE_SECONDS:
            break
    else:
        return

    # Unlike the standard library's, these workers do not import the caller's script again.
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(cores) as pool:
        pending: deque[Future[list[R]]] = deque()
        for batch, size in _batches(remaining, weight):
            # A very large file is not copied between processes, nor held beside others.
            alone = size > HUGE_BYTES
            while len(pending) > (0 if alone else 2 * cores):
                yield from pending.popleft().result()
            if alone:
                yield from map(work, batch)
            else:
                pending.append(pool.submit(_each, work, batch))
        while pending:
            yield from pending.popleft().result()


def _each(work: Callable[[T], R], batch: list[T]) -> list[R]:
    return list(map(work, batch))


def _batches(items: Iterator[T], weight: Callable[[T], int]) -> Iterator[tuple[list[T], int]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + weight(item)) > BATCH_BYTES or len(batch) == BATCH_ITEMS:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size
