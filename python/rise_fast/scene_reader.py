"""All that happens to a picture on the host before a model takes it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from PIL import Image

from rise_fast.inputs.guides import Guides
from rise_fast.inputs.listing import Entry
from rise_fast.inputs.pictures import read_picture
from rise_fast.inputs.sources import Source
from rise_fast.processes import Processes
from rise_fast.recipes.base import Scene

PILLOWS_OWN_LIMIT = 89_478_485


@dataclass(frozen=True)
class SceneReader:
    prepare: Callable[[Scene], Scene] | None = None
    identify: bool = False
    guides: Guides | None = None

    def read(self, source: Source, processes: Processes) -> tuple[tuple[int, int], Scene]:
        """The size of the upright original, and its scene."""
        # Other processes know neither the caller's guides nor a limit that it gave Pillow.
        special = self.guides or (Image.MAX_IMAGE_PIXELS or inf) < PILLOWS_OWN_LIMIT
        if isinstance(source, Entry) and not special:
            return processes.run(self._read, source)
        return self._read(source)

    def _read(self, source: Source) -> tuple[tuple[int, int], Scene]:
        picture = read_picture(source)
        identity = picture.identity() if self.identify else None
        guide = self.guides.of(picture) if self.guides else None
        scene = Scene(picture.name, picture.pixels, identity, guide)
        return picture.size, self.prepare(scene) if self.prepare else scene
