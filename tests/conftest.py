import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps exported models out of the user's cache, and leaves the hub's where it is."""
    from huggingface_hub.constants import HF_HOME

    os.environ["HF_HOME"] = HF_HOME
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("RISE_FAST_DATA"):
        pytest.skip("RISE_FAST_DATA is not set")
    return Path(os.environ["RISE_FAST_DATA"])


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A one-block backbone with random weights. Its features tell colours apart."""
    from tests.helpers import write_tiny_backbone

    return write_tiny_backbone(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def quick(tiny):
    """Options for a run that takes milliseconds a picture."""
    return {"recipe": "rise", "backbone": str(tiny), "views": 1}


@pytest.fixture
def photos(tmp_path):
    from tests.helpers import write_photos

    return write_photos(tmp_path / "photos", 6)


@pytest.fixture
def backbone_calls(monkeypatch):
    """The size of each batch that a backbone is given."""
    from rise_fast.backbone import Backbone

    sizes, call = [], Backbone.__call__
    monkeypatch.setattr(
        Backbone, "__call__", lambda *given: sizes.append(len(given[1])) or call(*given)
    )
    return sizes


@pytest.fixture
def short_lessons(monkeypatch):
    monkeypatch.setattr("rise_fast.refine.lessons.FEWEST_STEPS", 30)


@pytest.fixture
def fp8_at_any_width(monkeypatch):
    """So that the tiny backbone runs as the default ones do."""
    monkeypatch.setattr("rise_fast.backbone.precisions.NARROWEST_FOR_FP8", 0)


@pytest.fixture
def pretended_gpus(fp8_at_any_width):
    from tests.emulator.gpus import pretended

    with pretended() as state:
        yield state


@pytest.fixture(params=["pretended", "real"])
def gpu(request, fp8_at_any_width):
    """The name of a device. Of the pretended ones it is the second, which is not current."""
    from rise_fast.devices import cuda_obstacle

    if request.param == "pretended":
        request.getfixturevalue("pretended_gpus")
        return "cuda:1"
    if obstacle := cuda_obstacle():
        pytest.skip(obstacle)
    return "cuda"
