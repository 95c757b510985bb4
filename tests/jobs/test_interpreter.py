"""What a job leaves behind in the caller's Python."""

import subprocess
import sys

import pytest

from tests.helpers import FREE_THREADED

LABELS = """
import gc, sys, rise_fast

photos, out, tiny = sys.argv[1:]
rise_fast.label(photos, out, recipe="rise", backbone=tiny, views=1)
gc.collect()
"""


def test_a_job_leaves_nothing_open(photos, tiny, tmp_path):
    command = [sys.executable, "-Wd::ResourceWarning", "-c", LABELS, photos, tmp_path / "out", tiny]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert "ResourceWarning" not in said


@pytest.mark.skipif(not FREE_THREADED, reason="this Python has a GIL")
def test_a_job_leaves_the_gil_off(photos, tiny, tmp_path):
    program = LABELS + "sys.exit(sys._is_gil_enabled())"
    subprocess.run([sys.executable, "-c", program, photos, tmp_path / "out", tiny], check=True)
