"""Progress bars."""

import sys
from collections.abc import Iterable, Iterator

from tqdm.auto import tqdm


def track[Item](
    items: Iterable[Item], title: str, total: int | None, shown: bool, unit: str = "image"
) -> Iterator[Item]:
    """A terminal is redrawn often, and a log file twice a minute."""
    interval = 0.1 if (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules else 30
    yield from tqdm(items, title, total, unit=unit, disable=not shown, mininterval=interval)
