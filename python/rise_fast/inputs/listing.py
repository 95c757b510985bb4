"""Finds the pictures in a folder, a list file or a single file."""

import hashlib
import heapq
import os
import stat
import threading
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rise_fast.errors import RiseError, some_of
from rise_fast.scratch import ScratchDatabase
from rise_fast.settings import StrPath

PICTURE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .bmp .tif .tiff .gif .avif .jp2 .ppm .pgm".split()  # noqa: SIM905
)
# Listed all the same, so that they are counted and named among the failures.
UNREADABLE_SUFFIXES = frozenset(
    ".heic .heif .hif .jxl .psd .exr .dng .cr2 .cr3 .crw .nef .nrw .arw .orf .raf .rw2 .pef .srw "  # noqa: SIM905
    ".raw".split()
)
LIST_SUFFIXES = frozenset({".txt", ".lst", ".list"})

# A folder that holds RUN_STATE is a run folder, and its outputs are not pictures to label.
RUN_STATE = ".rise-fast"
RUN_OUTPUTS = ("masks", "soft")


class Entry(NamedTuple):
    name: str
    """The path below the listing's root, with forward slashes."""
    path: str
    size: int
    """In bytes; -1 for what is not a regular file."""
    modified: int

    @property
    def stem(self) -> str:
        return split_suffix(self.name)[0]


def split_suffix(name: str) -> tuple[str, str]:
    stem, suffix = os.path.splitext(name)  # noqa: PTH122 (a Path for each of a million names is slow)
    return stem, suffix.lower()


def stem_key(name: str) -> bytes:
    """What pairs a picture with its mask. macOS spells accents apart from their letters."""
    stem, suffix = split_suffix(name)
    # A raw file beside its JPEG gets no mask, so it must not clash with it.
    key = f"{name}/" if suffix in UNREADABLE_SUFFIXES else stem
    return os.fsencode(unicodedata.normalize("NFC", key))


def name_hash(name: str, seed: int = 0) -> int:
    """Orders names at random, the same way on every machine and whatever their suffix."""
    return int.from_bytes(
        hashlib.blake2b(b"%d/%s" % (seed, stem_key(name)), digest_size=8).digest()
    )


class Listing:
    """The pictures of `source` in order of name. Two that would share a mask are refused."""

    def __init__(self, source: StrPath, skip: Collection[Path] = ()) -> None:
        self.source = Path(source)
        self._lock = threading.Lock()  # reader threads look masks up
        self._db = ScratchDatabase(
            "CREATE TABLE files (key, name, size, modified, PRIMARY KEY (key, name)) WITHOUT ROWID"
        )
        try:
            self.root, found = _find(self.source, {str(path.resolve()) for path in skip})
            rows = map(self._row, found)
            self._db.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?)", rows)
        except OSError as error:
            raise RiseError(f"cannot list {error.filename}: {error.strerror}") from error
        (self._count,) = self._db.execute("SELECT COUNT(*) FROM files").fetchone()
        if not self._count:
            raise RiseError(f"found no pictures in {self.source}")
        twins = self._db.execute(
            "SELECT MIN(name), MAX(name) FROM files GROUP BY key HAVING COUNT(*) > 1"
        )
        if named := some_of(" and ".join(map(os.fsdecode, pair)) for pair in twins):
            raise RiseError(
                f"in {self.source}, these differ only in their suffix and would share one mask: "
                f"{named}. Rename or move one of each pair"
            )

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Entry]:
        rows = self._db.execute("SELECT name, size, modified FROM files ORDER BY key")
        return map(self._entry, rows)

    def find(self, name: str) -> Entry | None:
        """The file with the stem of `name`, in the same subfolder."""
        query = "SELECT name, size, modified FROM files WHERE key = ?"
        with self._lock:
            row = self._db.execute(query, (stem_key(name),)).fetchone()
        return row and self._entry(row)

    def _entry(self, row: tuple[bytes, int, int]) -> Entry:
        name = os.fsdecode(row[0])
        return Entry(name, f"{self.root}/{name}", row[1], row[2])

    def _row(self, name: str) -> tuple[bytes, bytes, int, int]:
        entry = describe_file(f"{self.root}/{name}", name)
        return stem_key(name), os.fsencode(name), entry.size, entry.modified


def describe_file(path: str, name: str) -> Entry:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return Entry(name, path, -1, 0)
    size = status.st_size if stat.S_ISREG(status.st_mode) else -1
    return Entry(name, path, size, status.st_mtime_ns)


def sample[Named: Any](entries: Iterable[Named], count: int, seed: int) -> list[Named]:
    """A seeded choice of at most `count`, in random order."""
    return heapq.nsmallest(count, entries, key=lambda entry: name_hash(entry.name, seed))


def _find(source: Path, skip: set[str]) -> tuple[Path, Iterable[str]]:
    if stat.S_ISDIR(source.stat().st_mode):
        root = source.resolve()
        return root, _walk(str(root), "", skip)
    if source.suffix.lower() not in LIST_SUFFIXES:
        return source.parent.resolve(), [source.name]
    common = None
    for path in _listed_paths(source):
        folder = path.rpartition("/")[0] or "/"
        common = folder if common in (None, folder) else os.path.commonpath([common or "", folder])
    start = len((common or "").rstrip("/")) + 1
    return Path(common or source.parent), (path[start:] for path in _listed_paths(source))


def _listed_paths(list_file: Path) -> Iterator[str]:
    """One path to a line, absolute or relative to the list."""
    folder = list_file.parent.resolve()
    with list_file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for line in lines:
            if "\0" in line:
                raise RiseError(f"{list_file} is not UTF-8 text; save it as UTF-8")
            if path := line.strip().strip('"'):
                yield os.path.normpath(folder / path)


def _walk(folder: str, prefix: str, skip: set[str]) -> Iterator[str]:
    """`skip` holds resolved folders; those above join it, so that a link cannot loop."""
    skip = skip | {folder}
    if Path(folder, RUN_STATE).is_dir():
        skip |= {str(Path(folder, name).resolve()) for name in RUN_OUTPUTS}
    with os.scandir(folder) as children:
        for child in children:
            if child.name.startswith(".") or child.name in ("__MACOSX", "@eaDir", "lost+found"):
                continue
            if child.is_dir():
                if (target := os.path.realpath(child.path)) not in skip:
                    yield from _walk(target, f"{prefix}{child.name}/", skip)
            elif (suffix := split_suffix(child.name)[1]) in PICTURE_SUFFIXES or (
                suffix in UNREADABLE_SUFFIXES
            ):
                yield prefix + child.name
