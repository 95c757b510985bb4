"""Spreads both stages over GPUs and machines with Ray Data.

Workers read the pictures, so all must see them under the same paths. They send back prototypes
and encoded masks, and only the process that started the job writes the run folder.
"""

import logging
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from math import inf
from typing import Any, NamedTuple, Self
from unittest.mock import patch

import numpy as np
import torch

from rise_fast.concurrency import core_count
from rise_fast.engine import OnError, report_failure
from rise_fast.errors import RiseError, RiseWarning, import_extra
from rise_fast.inputs.listing import Entry
from rise_fast.inputs.sources import Source
from rise_fast.jobs.outcomes import outcomes_of
from rise_fast.labeler import Labeler
from rise_fast.library import Library
from rise_fast.runs.encoding import Outcome

LOCAL = "local"
ENTRIES_PER_ROUND = 200_000  # bounds what the driver holds; workers start anew for each round
MOST_PER_TASK = 512


def connect(address: str = LOCAL) -> bool:
    """Joins a Ray, or starts one that stays on loopback. False if this process has one already."""
    if address == LOCAL:
        # Ray reads these as it is imported. The first keeps all its services on loopback.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        return False
    own = {"include_dashboard": False, "_node_ip_address": "127.0.0.1", "num_cpus": core_count()}
    # Even with the dashboard and usage reporting off, Ray would start the dashboard's process,
    # which asks the cloud providers' metadata addresses where it runs.
    with patch("ray._private.node.Node.start_api_server"):
        try:
            options = own if address == LOCAL else {}
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, ValueError) as error:
            raise RiseError(f"cannot reach Ray at {address}: {error}") from error
    return True


@dataclass
class Parcel:
    """Keeps Ray from taking its content apart into columns."""

    content: Any


def _column(content: Any) -> dict[str, np.ndarray]:
    return {"parcel": np.array([Parcel(content)], object)}


class Reply(NamedTuple):
    outcomes: list[Any]
    failures: list[Any]
    seconds: dict[str, float]
    warnings: list[str]
    """Nobody reads a worker's own output."""


class Worker:
    """Runs `step` of fitting, or labels where that is None."""

    def __init__(
        self, options: dict[str, Any], threads: int, step: str | None, shared: bytes
    ) -> None:
        ray = import_extra("ray", "ray")
        torch.set_num_threads(threads)
        self.options, self.step = options, step
        self.arguments = ray.get(ray.cloudpickle.loads(shared))
        self.labeler: Labeler | None = None

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        try:
            return _column(self._work(batch["parcel"][0].content))
        except RiseError as error:  # the user's to read, without Ray's traceback
            return _column(RiseError(str(error)))

    def _work(self, entries: Sequence[Entry]) -> Reply:
        if self.labeler is None:
            library = self.arguments[0] if self.step is None else None
            self.labeler = Labeler(library=library, **self.options)
        failures: list[Any] = []
        with warnings.catch_warnings(record=True, action="always", category=RiseWarning) as caught:
            if self.step is None:
                outcomes = list(outcomes_of(self.labeler, entries, self.arguments[1]))
            else:
                running = self.labeler.run_step(
                    self.step, entries, self.arguments, lambda *failure: failures.append(failure)
                )
                outcomes = list(running)
        ours = [str(warning.message) for warning in caught or () if warning.category is RiseWarning]
        return Reply(outcomes, failures, self.labeler.clock.take(), ours)


class Cluster:
    """A connection to Ray, with one `Labeler` for each GPU, or else for each machine."""

    def __init__(
        self, address: str, workers: int | None, driver: Labeler, options: dict[str, Any]
    ) -> None:
        if workers is not None and workers < 1:
            raise RiseError(f"Ray needs at least one worker, not {workers}")
        self._address, self._workers, self._driver = address, workers, driver
        self._options = options | {"backbone": driver.backbone.identity.name, "cache_gb": 0}
        self._options["recipe"] = driver.settings.recipe
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        self._started = connect(self._address)
        self._ray = ray = import_extra("ray", "ray")
        self._data = import_extra("ray.data", "ray")
        logging.getLogger("ray.data").setLevel(logging.ERROR)

        resources = ray.cluster_resources()
        gpus = 0 if self._options.get("device") == "cpu" else int(resources.get("GPU", 0))
        self._count = self._workers or gpus or sum(node["Alive"] for node in ray.nodes())
        smallest = min(node["Resources"].get("CPU") or inf for node in ray.nodes() if node["Alive"])
        cores = min(resources.get("CPU", 1) / self._count, smallest)
        self._threads = max(1, int(cores))
        # Without GPUs, claiming a machine's cores is what spreads the workers over the machines.
        claimed = min(1, cores) if gpus or cores < 1 else self._threads
        self._share = {"num_cpus": claimed, "num_gpus": min(1, gpus / self._count)}
        if gpus:
            self._options["device"] = "cuda"
        return self

    def __exit__(self, *exception: object) -> None:
        if self._started:
            self._ray.shutdown()

    def run_step(
        self, step: str, sources: Sequence[Source], arguments: tuple[Any, ...], on_error: OnError
    ) -> Iterator[Any]:
        """As `Labeler.run_step`."""
        for reply in self._map(sources, step, arguments):
            yield from reply.outcomes
            for source, error in reply.failures:
                report_failure(source, error, on_error)

    def outcomes(self, entries: Iterable[Entry], soft: bool) -> Iterator[Outcome]:
        for reply in self._map(entries, None, (self._driver.library, soft)):
            yield from reply.outcomes

    def _map(
        self, sources: Iterable[Source], step: str | None, arguments: tuple[Any, ...]
    ) -> Iterator[Reply]:
        portable = tuple(
            item.to("cpu") if isinstance(item, Library) else item for item in arguments
        )
        # As bytes, the reference pins its object, so that a restarted worker still finds it.
        shared = self._ray.cloudpickle.dumps(self._ray.put(portable))
        for entries in batched(sources, ENTRIES_PER_ROUND * self._count):
            size = min(max(len(entries) // (4 * self._count), 1), MOST_PER_TASK)
            tasks = [{"parcel": Parcel(part)} for part in batched(entries, size)]
            dataset = self._data.from_items(tasks, override_num_blocks=len(tasks))
            dataset.context.enable_progress_bars = False
            dataset.context.print_on_execution_start = False
            mapped = dataset.map_batches(
                Worker,
                fn_constructor_args=(self._options, self._threads, step, shared),
                batch_size=1,
                compute=self._data.ActorPoolStrategy(size=min(self._count, len(tasks))),
                **self._share,
            )
            for row in mapped.iter_rows():
                yield self._received(row["parcel"].content)

    def _received(self, reply: Reply | RiseError) -> Reply:
        if isinstance(reply, RiseError):
            raise reply
        self._driver.clock.add(reply.seconds)
        for message in reply.warnings:
            if message not in self._warned:
                self._warned.add(message)
                warnings.warn(f"on a Ray worker, {message}", RiseWarning, stacklevel=2)
        return reply
