"""`eval`: scores a folder of masks against ground truth."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rise_fast.concurrency import map_ahead
from rise_fast.errors import ImageError, RiseError, some_of
from rise_fast.inputs.listing import Entry, Listing
from rise_fast.inputs.masks import FOREGROUND_ABOVE, fitted_to, read_mask
from rise_fast.metrics import Scores, score, summarise
from rise_fast.progress import track
from rise_fast.runs.folder import RunFolder
from rise_fast.settings import StrPath


def list_masks(path: StrPath) -> Listing:
    """The masks of a run folder, or any folder of them."""
    return Listing(Path(path, "masks") if RunFolder(path).exists() else path)


def evaluate(masks: StrPath, truth: StrPath, *, progress: bool = False) -> dict[str, Any]:
    """Mean scores over the pairs of one stem, at the truth's size.

    `missing` names the truth that has no mask, `unpaired` the masks that have no truth, and
    `failed` the pairs that could not be read. None of them is scored.
    """
    found, expected = list_masks(masks), list_masks(truth)
    missing: list[str] = []
    failed: dict[str, str] = {}

    def pairs() -> Iterator[tuple[Entry, Entry]]:
        for entry in expected:
            if mask := found.find(entry.name):
                yield mask, entry
            else:
                missing.append(entry.name)

    def scores() -> Iterator[Scores]:
        for outcome in track(map_ahead(_score_pair, pairs()), "Scoring", len(expected), progress):
            if isinstance(outcome, ImageError):
                failed[outcome.name] = outcome.cause
            else:
                yield outcome

    means = summarise(scores())
    if not means["images"]:
        causes = some_of(f"{name}: {cause}" for name, cause in failed.items())
        raise RiseError(
            f"no mask in {masks} can be scored against {truth}: "
            + (causes or f"none has the stem of {some_of(missing)}")
        )
    unpaired = [entry.name for entry in found if not expected.find(entry.name)]
    return {**means, "missing": missing, "unpaired": unpaired, "failed": failed}


def _score_pair(pair: tuple[Entry, Entry]) -> Scores | ImageError:
    mask, truth = (entry.path for entry in pair)
    try:
        expected = read_mask(truth) > FOREGROUND_ABOVE
        return score(fitted_to(read_mask(mask), expected.shape, mask), expected)
    except ImageError as error:
        return error
