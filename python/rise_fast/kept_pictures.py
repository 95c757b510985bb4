"""Keeps the pictures that fitting sent to a GPU, so that no later step reads their files again."""

from rise_fast.engine import Loaded
from rise_fast.inputs.listing import Entry
from rise_fast.inputs.sources import Source


class KeptPictures:
    """An entry has its file's size and time, so a file that was saved since is read again."""

    def __init__(self) -> None:
        self._kept: dict[Entry, Loaded] = {}
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._kept)

    def keep(self, loaded: Loaded) -> None:
        source = loaded.source
        # Nothing tells whether a picture in memory, or a coarse mask, has changed.
        if isinstance(source, Entry) and loaded.scene.guide is None and source not in self._kept:
            self._kept[source] = loaded
            self._bytes += _bytes_of(loaded)

    def shrink_to(self, room_bytes: int) -> None:
        while self._kept and self._bytes > room_bytes:
            self._bytes -= _bytes_of(self._kept.popitem()[1])

    def find(self, source: Source, last_use: bool) -> Loaded | None:
        """Safe to call from reader threads."""
        if not isinstance(source, Entry):
            return None
        loaded = self._kept.pop(source, None) if last_use else self._kept.get(source)
        return loaded and loaded._replace(source=source)


def _bytes_of(loaded: Loaded) -> int:
    scene = loaded.scene
    return scene.pixels.nbytes + (0 if scene.detailed is None else scene.detailed.nbytes)
