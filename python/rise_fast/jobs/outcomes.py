"""An engine's results and failures, as one stream of what a run stores."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import cast

from rise_fast.concurrency import map_ahead
from rise_fast.engine import Engine
from rise_fast.errors import ImageError
from rise_fast.inputs.listing import Entry
from rise_fast.inputs.sources import Source
from rise_fast.result import Result
from rise_fast.runs.encoding import Outcome, failed, labelled


def outcomes_of(engine: Engine, entries: Iterable[Entry], soft: bool) -> Iterator[Outcome]:
    failures: deque[Outcome] = deque()

    def note(source: Source, error: ImageError) -> None:
        failures.append(failed(cast(Entry, source), error))

    def encode(result: Result) -> Outcome:
        with engine.clock.stage("encode"):
            return engine.processes.run(labelled, result, soft)

    for outcome in map_ahead(encode, engine.results(entries, note), 2 * engine.batch_size):
        yield outcome
        while failures:
            yield failures.popleft()
    yield from failures
