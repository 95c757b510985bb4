"""Overlaps reading and writing with the model's work, in bounded queues."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead[Item, Outcome](
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    ahead: int | None = None,
    set_up_thread: Callable[[], None] | None = None,
) -> Iterator[Outcome]:
    """`map` on threads, in order, with at most `ahead` items under way."""
    remaining = iter(items)
    first = list(islice(remaining, 2))
    if len(first) < 2:  # nothing could overlap
        yield from map(work, first)
        return
    ahead = ahead or 2 * core_count()
    pool = ThreadPoolExecutor(min(core_count(), ahead), initializer=set_up_thread)
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in chain(first, remaining):
            pending.append(pool.submit(work, item))
            while len(pending) >= ahead or (pending and pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches[Item](items: Iterable[Item], size: Callable[[], int]) -> Iterator[list[Item]]:
    """Consecutive lists. `size` is asked anew for each, so that it can shrink on the way."""
    remaining = iter(items)
    while batch := list(islice(remaining, size())):
        yield batch
