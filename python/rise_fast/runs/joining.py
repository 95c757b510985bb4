"""Keeps a run to one set of settings and one library. Call these `exclusively`."""

from collections.abc import Collection
from typing import Any

from rise_fast.errors import RiseError
from rise_fast.library import Library
from rise_fast.runs.folder import RunFolder
from rise_fast.runs.writer import RunWriter


def _has_begun(writer: RunWriter) -> bool:
    """A run that failed before it stored anything does not bind the next."""
    folder = writer.folder
    stored = folder.library_path.exists() or not writer.records.is_empty
    return folder.exists() and (stored or len(folder.journals()) > 1)


def _check_settings(folder: RunFolder, settings: dict[str, Any]) -> None:
    recorded = folder.description()["settings"]
    for name, value in settings.items():
        if recorded.get(name) != value:
            what = "the backbone weights" if name == "weights" else name
            raise RiseError(
                f"{folder.path} was labelled with {what} {recorded.get(name)}, not {value}. "
                "Repeat its settings, or choose another folder"
            )


def holds_library(folder: RunFolder, library: Library | None) -> bool:
    return library is not None and Library.load(folder.library_path).digest == library.digest


def join_run(writer: RunWriter, settings: dict[str, Any], ignored: Collection[str] = ()) -> None:
    """Starts the run with these settings, or checks that they are those it has."""
    if _has_begun(writer):
        _check_settings(
            writer.folder, {name: settings[name] for name in settings if name not in ignored}
        )
    else:
        writer.folder.describe(settings)


def join_library(folder: RunFolder, given: Library | None) -> Library | None:
    """The run's library, if it has one or is given one now."""
    expected = folder.description().get("library")
    if not folder.library_path.exists():
        if expected and (given is None or given.digest != expected):
            raise RiseError(
                f"{folder.library_path} is missing, and the run's masks were made with it"
            )
        if given is not None:
            store_library(folder, given)
        return given
    stored = Library.load(folder.library_path)
    if stored.digest != (expected or stored.digest) or (given and given.digest != stored.digest):
        raise RiseError(f"{folder.path} was labelled with another library. Choose another folder")
    if not expected:
        folder.describe(folder.description()["settings"], stored.digest)
    return stored


def store_library(folder: RunFolder, library: Library) -> None:
    library.save(folder.library_path, sole_writer=True)
    folder.describe(folder.description()["settings"], library.digest)
