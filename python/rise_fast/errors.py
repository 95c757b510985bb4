"""The errors that a user can cause and cure."""

from collections.abc import Iterable
from importlib import import_module
from itertools import islice
from typing import Any

NOT_BUILT_FOR_PYTHON_3_15 = ("onnx", "onnx-gpu", "ray")


class RiseError(Exception):
    """Bad input, a missing device or a mismatched file. The message names the cause."""


class ImageError(RiseError):
    """One picture or mask cannot be used. The others can go on."""

    def __init__(self, name: object, cause: str) -> None:
        super().__init__(str(name), cause)
        self.name, self.cause = str(name), cause

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


class WeightsError(RiseError):
    """A network's weights cannot be fetched."""


class RiseWarning(UserWarning):
    """The work goes on, but not as the user probably expects."""


def some_of(names: Iterable[object], most: int = 5) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in islice(names, most + 1)]
    return ", ".join(listed[:most]) + (" and more" if len(listed) > most else "")


def import_extra(module: str, extra: str) -> Any:
    """An optional dependency, or an error that says how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        run = "With Python 3.14, run" if extra in NOT_BUILT_FOR_PYTHON_3_15 else "Run"
        raise RiseError(
            f'{module} cannot be imported ({error}). {run}: pip install "rise-fast[{extra}]"'
        ) from error
