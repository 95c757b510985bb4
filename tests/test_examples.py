import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import rise_fast

EXAMPLES = Path(__file__).parents[1] / "examples"


def object_percentages(name, *arguments):
    start = "from rise_fast.jobs.cluster import connect; connect(); " * name.startswith("ray")
    code = f"{start}import runpy; runpy.run_path({str(EXAMPLES / name)!r})"
    said = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True, timeout=240)
    return [int(number) for number in re.findall(r"(\d+)% object", said)]


@pytest.mark.parametrize("name", ["torch_dataloader.py", "ray_data.py"])
def test_pipelines(name, photos, quick, tmp_path):
    rise_fast.fit(photos, tmp_path / "library", **quick, prototypes="argmin")
    found = object_percentages(name, tmp_path / "library", photos)
    assert len(found) == 6
    assert all(8 < percentage < 26 for percentage in found)


def test_arrays():
    assert object_percentages("cupy_arrays.py", "cupy" if find_spec("cupy") else "numpy") == [10]
