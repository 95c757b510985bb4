"""Fetching weights from the Hugging Face hub, by its own client, timm or transformers."""

from collections.abc import Iterator
from contextlib import contextmanager

from rise_fast.errors import WeightsError

DAY_SECONDS = 86_400


@contextmanager
def fetching(failure: str) -> Iterator[None]:
    """Whatever goes wrong inside is a WeightsError that gives `failure` and then the cause."""
    from huggingface_hub import constants

    # Users of mirrors set this to years, to mean no limit; httpcore2 2.19 overflows at 25 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, DAY_SECONDS)
    try:
        yield
    except Exception as error:  # the hub's client raises its transport's errors too
        cause = str(error).strip().partition("\n")[0]
        raise WeightsError(f"{failure}: {cause}") from error
