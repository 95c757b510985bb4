"""Lends threads other processes, for work that would keep them queueing for the GIL.

`multiprocessing` does not serve: it either forks a process that has threads and CUDA, or runs the
user's script again. So a new interpreter imports what the work needs, once, and forks the rest.
"""

import copyreg
import os
import pickle
import socket
import subprocess
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, cast

import numpy as np
import torch

CALLS_BEFORE_STARTING = 128  # a shorter job ends before torch is imported again
LONGEST_WAIT_SECONDS = 0.1  # work that is this slow hardly needs the GIL


class Processes:
    """They start behind the scenes once calls recur, and end with this object or this process."""

    def __init__(self, number: int, preloaded: str) -> None:
        self._number, self._preloaded = number, preloaded
        self._calls = count(1)
        self._ready = threading.Event()
        self._idle: SimpleQueue[socket.socket] = SimpleQueue()

    def run[Outcome](self, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
        """`work(*arguments)`, which must be picklable and safe to repeat.

        What raises or warns elsewhere is done again here, where the caller can see it.
        """
        if self._number and next(self._calls) == CALLS_BEFORE_STARTING:
            self._start()
        outcomes = self._elsewhere(work, arguments) if self._ready.is_set() else []
        return cast(Outcome, outcomes[0]) if outcomes else work(*arguments)

    def _elsewhere(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
        try:
            line = self._idle.get(timeout=LONGEST_WAIT_SECONDS)
        except Empty:
            return []
        try:
            _send(line, (work, arguments))
            return cast(list[Any], _receive(line))
        except BaseException as error:
            line.close()  # or the next caller would get this answer
            if isinstance(error, OSError):
                return []
            raise
        finally:
            self._idle.put(line)

    def _start(self) -> None:
        with suppress(OSError):  # out of descriptors
            ours, theirs = zip(*(socket.socketpair() for _ in range(self._number)), strict=True)
            for line in ours:
                line.setblocking(True)  # whatever the default timeout
                weakref.finalize(self, line.close)
                self._idle.put(line)
            launch = (self._preloaded, theirs, self._ready)
            threading.Thread(target=_launch, args=launch, daemon=True).start()


def _launch(preloaded: str, lines: tuple[socket.socket, ...], ready: threading.Event) -> None:
    numbers = [line.fileno() for line in lines]
    command = [sys.executable, "-P", "-m", __name__, preloaded, *map(str, numbers)]
    changes = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "CUDA_VISIBLE_DEVICES": ""}
    changes |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | changes,
            pass_fds=numbers,
            start_new_session=True,  # out of reach of Ctrl-C, which the caller may survive
        )
    except OSError:
        return
    finally:
        for line in lines:
            line.close()
    with process:
        if process.stdout and process.stdout.read(1):
            ready.set()


def _send(line: socket.socket, content: Any) -> None:
    """Arrays go beside the pickle, so that no thread copies them while it holds the GIL."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(content, protocol=5, buffer_callback=arrays.append)
    head = pickle.dumps((rest, [array.raw().nbytes for array in arrays]))
    line.sendall(len(head).to_bytes(8) + head)
    for array in arrays:
        line.sendall(array.raw())


def _receive(line: socket.socket) -> Any:
    def take(size: int) -> memoryview:
        whole = missing = np.empty(size, np.uint8).data
        while missing:
            if not (arrived := line.recv_into(missing, flags=socket.MSG_WAITALL)):
                raise ConnectionResetError
            missing = missing[arrived:]
        return whole

    rest, sizes = pickle.loads(take(int.from_bytes(take(8))))
    return pickle.loads(rest, buffers=[take(size) for size in sizes])


def _answer(line: socket.socket) -> None:
    while True:
        work, arguments = _receive(line)
        outcomes = []
        with suppress(Exception), warnings.catch_warnings(record=True, action="always") as warned:
            outcomes.append(work(*arguments))
        _send(line, [] if warned else outcomes)


def _serve(preloaded: str, *numbers: str) -> None:
    import_module(preloaded)
    copyreg.pickle(torch.Tensor, lambda tensor: (torch.from_numpy, (tensor.numpy(),)))
    for place, number in enumerate(numbers):
        if not os.fork():
            for other in numbers[place + 1 :]:
                os.close(int(other))
            try:
                with socket.socket(fileno=int(number)) as line:
                    line.setblocking(True)
                    _answer(line)
            finally:
                os._exit(0)
        os.close(int(number))
    print(flush=True)
    for _ in numbers:
        os.wait()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
