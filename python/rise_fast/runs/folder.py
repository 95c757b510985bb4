"""A run folder on disk: its settings, its records and who is writing to it."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rise_fast.errors import RiseError
from rise_fast.inputs.listing import RUN_STATE
from rise_fast.runs.manifest import Manifest
from rise_fast.settings import StrPath
from rise_fast.storage import Format, replacing

FORMAT = Format("run", 1)


def try_lock(file: BinaryIO) -> bool:
    """The lock ends with the process, however that ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class RunFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.state = self.path / RUN_STATE
        self.description_path = self.path / "run.json"
        self.library_path = self.path / "library.safetensors"
        self.manifest_path = self.path / "manifest.jsonl"
        self.report_path = self.path / "report.html"

    def exists(self) -> bool:
        return self.description_path.exists()

    def description(self) -> dict[str, Any]:
        """The run's `settings`, and its `library`'s digest once there is one."""
        path = self.description_path
        try:
            found = json.loads(path.read_bytes())
        except FileNotFoundError:
            raise RiseError(f"{self.path} is not a run folder: it has no run.json") from None
        except ValueError as error:
            raise RiseError(f"{path} is damaged: {error}") from error
        FORMAT.check(path, found)
        if not isinstance(found.get("settings"), dict):
            raise RiseError(f"{path} is damaged: it has no settings")
        return found

    def describe(self, settings: dict[str, Any], library: str | None = None) -> None:
        description = FORMAT.stamp | {"settings": settings, "library": library}
        with replacing(self.description_path, sole_writer=True) as file:
            file.write(json.dumps(description, indent=2).encode())

    def journals(self) -> list[Path]:
        return sorted(self.state.glob("*.jsonl"))

    def records(self) -> Manifest:
        """With those that running or killed processes have not merged yet."""
        return Manifest(self.manifest_path, self.journals())

    def labelled(self, least_confidence: float = 0) -> Iterator[dict[str, Any]]:
        """The records of the masks that are there, down to a confidence."""
        self.description()
        for record in self.records():
            wanted = record["status"] == "ok" and record["confidence"] >= least_confidence
            if wanted and (self.path / record["mask"]).exists():
                yield record

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Held briefly, to change what all shards share."""
        self.state.mkdir(parents=True, exist_ok=True)
        with (self.state / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def busy_journals(self) -> list[Path]:
        busy = []
        for path in self.journals():
            with path.open("ab") as journal:
                if not try_lock(journal):
                    busy.append(path)
        return busy

    def merge(self) -> Manifest:
        """Moves the journals of ended processes into the manifest. Call it `exclusively`."""
        ended = set(self.journals()) - set(self.busy_journals())
        records = self.records()
        if any(path.stat().st_size for path in ended):
            records.write(self.manifest_path)
        for path in ended:
            path.unlink()
        return records
