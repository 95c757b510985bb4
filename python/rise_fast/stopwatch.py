"""The time spent in each stage, measured without making a GPU wait."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class Stopwatch:
    """Stages on worker threads overlap the others, and their times are summed over the threads."""

    def __init__(self) -> None:
        self._seconds: Counter[str] = Counter()
        self._events: deque[tuple[str, Any, Any]] = deque()
        self._lock = threading.Lock()

    @contextmanager
    def stage(self, name: str, device: torch.device | None = None) -> Iterator[None]:
        if device is None or device.type != "cuda":
            started = time.perf_counter()
            yield
            self.add({name: time.perf_counter() - started})
            return
        stream = torch.cuda.current_stream(device)
        start = stream.record_event(torch.cuda.Event(enable_timing=True))
        yield
        self._events.append(
            (name, start, stream.record_event(torch.cuda.Event(enable_timing=True)))
        )
        self._collect(wait=False)

    def add(self, seconds: dict[str, float]) -> None:
        with self._lock:
            self._seconds.update(seconds)

    def take(self) -> dict[str, float]:
        """The seconds in each stage since the last call."""
        self._collect(wait=True)
        with self._lock:
            seconds, self._seconds = self._seconds, Counter()
        return dict(seconds)

    def _collect(self, wait: bool) -> None:
        while self._events and (wait or self._events[0][2].query()):
            name, start, end = self._events.popleft()
            end.synchronize()
            self.add({name: start.elapsed_time(end) / 1000})
