"""Adds masks to a run folder, and never harms a file that the run did not write.

A record, with its files' checksums, is journalled before the files appear. So whenever a process
dies, each file in the run has a record, and a record without its files is simply done again.
"""

import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

from rise_fast.errors import RiseError, some_of
from rise_fast.inputs.listing import Entry, name_hash
from rise_fast.runs.encoding import Outcome, output_paths
from rise_fast.runs.folder import RunFolder, try_lock
from rise_fast.runs.manifest import Manifest, Record, encode_record
from rise_fast.scratch import ScratchDatabase
from rise_fast.storage import checksum, replacing

ENTRIES_TO_A_PAGE = 256  # SQLite gives the GIL away for each value that it reads


class Shard(NamedTuple):
    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        number, _, total = text.partition("/")
        if not (number.isdecimal() and total.isdecimal() and int(number) < int(total)):
            raise RiseError(f"a shard is I/N, with I from 0 to N - 1, not {text!r}")
        return cls(int(number), int(total))

    def holds(self, entry: Entry) -> bool:
        return self.total == 1 or name_hash(entry.name, seed=-1) % self.total == self.number


class Pending:
    """The pictures still to label, kept on disk."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._db, self._count = ScratchDatabase("CREATE TABLE pages (entries)"), 0
        for page in batched(entries, ENTRIES_TO_A_PAGE):
            self._db.execute("INSERT INTO pages VALUES (?)", [json.dumps(page)])
            self._count += len(page)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Entry]:
        for (page,) in self._db.execute("SELECT entries FROM pages"):
            yield from map(Entry._make, json.loads(page))


class RunWriter:
    """One process's hold on a run folder, or on one shard of it."""

    def __init__(
        self, folder: RunFolder, entries: Iterable[Entry], shard: Shard, soft: bool
    ) -> None:
        self.folder, self._entries, self._shard, self._soft = folder, entries, shard, soft
        self._journal_lock = threading.Lock()
        self.done_before = 0

    def __enter__(self) -> Self:
        folder = self.folder
        # In this order, because another shard may be starting the run, and writes run.json first.
        taken = [
            path for path in (folder.manifest_path, folder.report_path) if os.path.lexists(path)
        ]
        fresh = not folder.exists()
        if fresh:  # refuse before anything is created
            _refuse(taken)
            self.records = Manifest()
            self.pending = Pending(self._unfinished())
        else:
            folder.description()

        path = folder.state / "shard-{}-of-{}.jsonl".format(*self._shard)
        with folder.exclusively():
            for other in folder.busy_journals():
                if other == path or not other.name.endswith(f"-of-{self._shard.total}.jsonl"):
                    raise RiseError(f"another run is writing to {folder.path} now")
            self.records = folder.merge()
            self._journal = path.open("ab", buffering=0)
            try_lock(self._journal)
        with ExitStack() as on_failure:
            on_failure.callback(self.__exit__)
            if not (fresh and self.records.is_empty):
                self.pending = Pending(self._unfinished())
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with self.folder.exclusively():
            wrote = self._journal.tell() > 0
            self._journal.close()
            if wrote:
                self.records = self.folder.merge()
            else:
                Path(self._journal.name).unlink()

    def current_records(self) -> Manifest:
        """After the writer has closed. Other shards may have added records since."""
        return self.records if self._shard.total == 1 else self.folder.records()

    def commit(self, outcome: Outcome) -> Record:
        """Safe to call from several threads."""
        record, files = outcome
        earlier = self.records.find(record["image"])
        _refuse(self._foreign(files, earlier))
        for name, expected in (earlier or {}).get("checksums", {}).items():
            if _holds(self.folder.path / name, expected):
                (self.folder.path / name).unlink()
        line = encode_record(record)
        with self._journal_lock:
            self._append(line)
        for name, content in files.items():
            with replacing(self.folder.path / name, sole_writer=True, durable=False) as file:
                file.write(content)
        return record

    def _append(self, line: bytes) -> None:
        start = self._journal.tell()
        try:
            while line:
                line = line[self._journal.write(line) :]
        except OSError as error:
            self._journal.truncate(start)  # or another thread's line would join half of this one
            self._journal.seek(start)
            raise RiseError(f"cannot write {self._journal.name}: {error.strerror}") from error

    def _unfinished(self) -> Iterator[Entry]:
        foreign: list[Path] = []
        for entry in filter(self._shard.holds, self._entries):
            earlier, paths = self.records.find(entry.name), output_paths(entry, self._soft)
            if earlier and self._is_done(entry, earlier, paths):
                self.done_before += 1
                continue
            if earlier and _is_another_picture(entry, earlier):
                raise RiseError(
                    f"{self.folder.path} holds the mask of {earlier['source']}, which that of "
                    f"{entry.path} would replace. Choose another folder"
                )
            foreign += self._foreign(paths, earlier)
            if len(foreign) > 5:
                break
            yield entry
        _refuse(foreign)

    def _is_done(self, entry: Entry, earlier: Record, paths: list[str]) -> bool:
        if (earlier["bytes"], earlier["modified"]) != (entry.size, entry.modified):
            return False
        written = earlier.get("checksums", ())
        return all(
            path in written and os.path.lexists(f"{self.folder.path}/{path}") for path in paths
        )

    def _foreign(self, paths: Iterable[str], earlier: Record | None) -> list[Path]:
        """Those of `paths` that hold something other than what this run wrote there."""
        written = (earlier or {}).get("checksums", {})
        present = (name for name in paths if os.path.lexists(f"{self.folder.path}/{name}"))
        files = {self.folder.path / name: written.get(name) for name in present}
        return [path for path, expected in files.items() if not _holds(path, expected)]


def _holds(path: Path, expected: str | None) -> bool:
    # A power cut can leave a file that we wrote without its content.
    return (
        expected is not None
        and path.is_file()
        and (not path.stat().st_size or checksum(path.read_bytes()) == expected)
    )


def _is_another_picture(entry: Entry, earlier: Record) -> bool:
    """A folder that was moved still has files of the same sizes."""
    moved = earlier["source"].removesuffix(earlier["image"]) != entry.path.removesuffix(entry.name)
    return moved and earlier["status"] == "ok" and earlier["bytes"] != entry.size


def _refuse(paths: list[Path]) -> None:
    if paths:
        raise RiseError(
            f"will not overwrite what this run did not write, or what was edited since: "
            f"{some_of(paths)}. Move it away, or choose another folder"
        )
