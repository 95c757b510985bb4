"""A run's records, one for each picture.

A process appends to a journal of its own, and merges it into `manifest.jsonl` when it ends. So
shards never write to one file, and a kill loses at most the line being written.
"""

import json
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from rise_fast.errors import RiseError
from rise_fast.inputs.listing import RUN_OUTPUTS, stem_key
from rise_fast.scratch import ScratchDatabase
from rise_fast.storage import replacing

type Record = dict[str, Any]

FIELDS = {"image": str, "source": str, "bytes": int, "modified": int, "status": str}
FIELDS_IF_OK = {"mask": str, "height": int, "width": int, "confidence": float, "checksums": dict}


def encode_record(record: Record) -> bytes:
    return json.dumps(record).encode() + b"\n"


class Manifest:
    """A picture's latest record stands. Safe to use from several threads."""

    def __init__(self, path: Path | None = None, journals: Iterable[Path] = ()) -> None:
        self._lock = threading.Lock()
        self._db = ScratchDatabase("CREATE TABLE records (key PRIMARY KEY, line)")
        if path and path.exists():
            self._add(_read(path, may_break_off=False))
        for journal in journals:
            self._add(_read(journal, may_break_off=True))
        self.is_empty = next(self._lines(), None) is None

    def __iter__(self) -> Iterator[Record]:
        return map(json.loads, self._lines())

    def find(self, name: str) -> Record | None:
        if self.is_empty:  # each query gives the GIL away, while others wait for the lock
            return None
        with self._lock:
            found = self._db.execute("SELECT line FROM records WHERE key = ?", (stem_key(name),))
            row = found.fetchone()
        return row and json.loads(row[0])

    def write(self, path: Path) -> None:
        with replacing(path, sole_writer=True) as file:
            file.writelines(self._lines())

    def _lines(self) -> Iterator[bytes]:
        return (line for (line,) in self._db.execute("SELECT line FROM records ORDER BY key"))

    def _add(self, rows: Iterable[tuple[bytes, bytes]]) -> None:
        self._db.executemany("INSERT OR REPLACE INTO records VALUES (?, ?)", rows)


def _read(path: Path, may_break_off: bool) -> Iterator[tuple[bytes, bytes]]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip() or (may_break_off and not line.endswith(b"\n")):
                continue
            try:
                record = json.loads(line)
                _check(record)
            except ValueError as error:
                raise RiseError(f"{path} is damaged in line {number}: {error}") from error
            yield stem_key(record["image"]), line.rstrip() + b"\n"


def _check(record: Any) -> None:
    if not isinstance(record, dict):
        raise ValueError("it is not a record")
    labelled = record.get("status") == "ok"
    for name, kind in (FIELDS | (FIELDS_IF_OK if labelled else {"error": str})).items():
        if not isinstance(record.get(name), kind):
            raise ValueError(f"its {name} is missing or of the wrong type")
    # These paths are written to and deleted, so none may lead out of the run.
    for path in (record["image"], *([record["mask"], *record["checksums"]] if labelled else ())):
        inside = path is record["image"] or path.partition("/")[0] in RUN_OUTPUTS
        if (
            not inside
            or path.startswith("/")
            or (".." in path and ".." in PurePosixPath(path).parts)
        ):
            raise ValueError(f"{path} lies outside the run")
