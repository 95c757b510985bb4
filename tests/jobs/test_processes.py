"""Reading and encoding in other processes."""

import os
import socket
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import rise_fast
from rise_fast import ImageError, engine, processes, scene_reader
from rise_fast.inputs.listing import describe_file
from rise_fast.processes import Processes
from rise_fast.scene_reader import SceneReader
from tests.helpers import blob, contents


def started(number):
    pool = Processes(number, "rise_fast.jobs.label")
    for _ in range(processes.CALLS_BEFORE_STARTING):
        assert pool.run(os.getpid) == os.getpid()
    assert pool._ready.wait(120)
    return pool


def ends(pid):
    deadline = time.monotonic() + 30
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    except psutil.NoSuchProcess:
        pass
    return True


@pytest.fixture(scope="module")
def pool():
    socket.setdefaulttimeout(0.001)  # a caller's, which must not apply
    try:
        return started(2)
    finally:
        socket.setdefaulttimeout(None)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(processes, "LONGEST_WAIT_SECONDS", 60)


@given(array=arrays.arrays(st.sampled_from([bool, "u1", "f4"]), arrays.array_shapes(min_side=0)))
def test_arrays_cross_whole(pool, array):
    for view in (array, array[::-1]):
        np.testing.assert_array_equal(pool.run(np.transpose, view), view.T, strict=True)
    assert pool.run(os.getpid) != os.getpid()


def test_each_thread_gets_its_own_large_answer(pool):
    def filled(value):
        return pool.run(torch.full, (1000, 1000), value)

    with ThreadPoolExecutor(5) as threads:
        for value, found in enumerate(threads.map(filled, range(20))):
            assert torch.equal(found, torch.full((1000, 1000), value))
    assert os.getpid() not in {pool.run(os.getpid) for _ in range(2)}


def test_errors_and_warnings_reach_the_caller(pool):
    with pytest.raises(ValueError, match="invalid literal"):
        pool.run(int, "seven")
    with pytest.warns(UserWarning, match="look out"):
        pool.run(warnings.warn, "look out")
    assert os.getpid() not in {pool.run(os.getpid) for _ in range(2)}


def test_a_caller_does_the_work_itself_while_all_are_busy(pool, monkeypatch):
    monkeypatch.setattr(processes, "LONGEST_WAIT_SECONDS", 0.01)
    busy = [pool._idle.get() for _ in range(2)]
    found = pool.run(os.getpid)
    for line in busy:
        pool._idle.put(line)
    assert found == os.getpid()


def test_losing_processes_loses_no_answer_and_the_rest_end_with_the_pool(monkeypatch):
    pool = started(3)
    killed, interrupted, last = (pool.run(os.getpid) for _ in range(3))
    psutil.Process(killed).kill()
    assert ends(killed)
    assert pool.run(os.getpid) == os.getpid()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(processes, "_receive", Mock(side_effect=KeyboardInterrupt))
        pool.run(str, "stale")
    assert [pool.run(abs, -number) for number in range(6)] == list(range(6))
    assert ends(interrupted)

    parent = psutil.Process(last).ppid()
    del pool
    assert ends(last) and ends(parent)


def test_an_unguarded_script_runs_once_and_leaves_nothing_when_killed(tmp_path):
    script, folder = tmp_path / "script.py", tmp_path / "downloads"
    script.write_text(
        "import os\n"
        "from rise_fast.processes import Processes\n"
        "pool = Processes(1, 'rise_fast')\n"
        "while (other := pool.run(os.getpid)) == os.getpid(): pass\n"
        "print(other, flush=True)\n"
        "os.kill(os.getpid(), 9)\n"
    )
    folder.mkdir()
    (folder / "socket.py").write_text("raise SystemExit")  # must not be imported
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, timeout=120)
    assert ends(int(done.stdout))


def test_work_goes_on_where_no_process_can_start(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    monkeypatch.setattr(processes, "CALLS_BEFORE_STARTING", 1)
    pool = Processes(2, "rise_fast")
    assert pool.run(os.getpid) == os.getpid()
    assert not pool._ready.wait(0.2)
    assert pool.run(os.getpid) == os.getpid()


def test_a_lowered_limit_of_pillow_still_holds(pool, photos, monkeypatch):
    assert scene_reader.PILLOWS_OWN_LIMIT == Image.MAX_IMAGE_PIXELS
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ImageError, match="pixels"):
        SceneReader().read(describe_file(str(photos / "000.png"), "000.png"), pool)


@pytest.mark.parametrize("recipe", ["refined", "rise"])
def test_a_run_is_the_same_to_the_byte(gpu, pool, tiny, photos, tmp_path, monkeypatch, recipe):
    framed = np.pad(np.array(blob(9)[0]), [(30, 30), (0, 0), (0, 0)])
    Image.fromarray(framed).save(photos / "framed.jpg")
    (photos / "broken.png").write_bytes((photos / "000.png").read_bytes()[:200])
    options = {"backbone": tiny, "device": gpu, "recipe": recipe, "soft": True}
    if recipe == "refined":
        options["without"] = ["head"]  # a GPU's gradients are not reproducible

    def outputs(run):
        assert rise_fast.label(photos, run, **options).failed == 1
        manifest = (run / "manifest.jsonl").read_bytes()
        return contents(run / "masks"), contents(run / "soft"), manifest

    expected = outputs(tmp_path / "threads")
    monkeypatch.setattr(engine, "Processes", lambda *_, **__: pool)
    monkeypatch.setattr(scene_reader, "read_picture", read := Mock(wraps=scene_reader.read_picture))
    monkeypatch.setattr("rise_fast.runs.encoding.png", Mock(side_effect=AssertionError))
    assert outputs(tmp_path / "processes") == expected
    assert {call.args[0].name for call in read.call_args_list} == {"broken.png"}


@pytest.mark.parametrize(
    ("device", "cores", "expected"),
    [("cpu", 8, 0), ("cuda", 4, 0), ("cuda", 8, 8), ("cuda", 96, 16)],
)
def test_only_a_gpu_with_cores_to_spare_gets_them(monkeypatch, device, cores, expected):
    monkeypatch.setattr(engine, "core_count", lambda: cores)
    assert engine._process_count(torch.device(device)) == expected
