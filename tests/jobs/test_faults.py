"""Kills, interrupts and full disks. Each must lead on to the masks of an unbroken run."""

import errno
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

import rise_fast
from rise_fast import Library
from rise_fast.cli import main
from tests.helpers import COMMAND, contents, flags, records, write_photos

COUNT = 60


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("many"), COUNT)


@pytest.fixture(scope="module")
def unbroken(photos, quick, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return out, rise_fast.label(photos, out, **quick).seconds


def assert_whole_files_only(out, unbroken):
    expected = contents(unbroken / "masks")
    assert all(path.read_bytes() == expected[path.name] for path in out.glob("masks/*.png"))
    if (out / "library.safetensors").exists():
        assert Library.load(out).digest == Library.load(unbroken).digest


def assert_finishes(photos, out, quick, unbroken):
    rise_fast.label(photos, out, **quick)
    assert contents(out / "masks") == contents(unbroken / "masks")
    assert records(out) == records(unbroken)
    assert not list(out.rglob("*.part"))


@pytest.mark.parametrize("seed", range(3))
def test_signals_at_random_moments(photos, quick, unbroken, tmp_path, seed):
    chance, out = random.Random(seed), tmp_path / "out"
    for sent in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        started = time.time()
        process = subprocess.Popen(
            [*COMMAND, "label", photos, out, *flags(quick)], stderr=subprocess.PIPE
        )
        while process.poll() is None and not (
            (out / ".rise-fast").exists() and (out / ".rise-fast").stat().st_mtime > started
        ):
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.9 * unbroken[1]))
        process.send_signal(sent)
        said = process.communicate()[1]
        assert b"rise_fast/" not in said  # no traceback of ours
        assert_whole_files_only(out, unbroken[0])
    assert_finishes(photos, out, quick, unbroken[0])


@pytest.mark.parametrize("renames", [0, 1, 2, 3, 17, COUNT + 3, COUNT + 4])
def test_a_disk_that_fills_up(photos, quick, unbroken, tmp_path, monkeypatch, capsys, renames):
    allowed, replace = iter(range(renames)), Path.replace

    def until_full(path, target):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", until_full)
        assert main(["label", str(photos), str(tmp_path), *flags(quick)]) == 1
    assert "No space left" in capsys.readouterr().err
    assert_whole_files_only(tmp_path, unbroken[0])
    assert_finishes(photos, tmp_path, quick, unbroken[0])


def test_a_journal_that_breaks_off_mid_line(photos, quick, unbroken, tmp_path):
    """A limit on file size cuts a write short, as a full disk does."""
    command = [*COMMAND, "label", photos, tmp_path, "--library", unbroken[0], *flags(quick)]
    rise_fast.label(photos / "000.png", tmp_path, library=unbroken[0], **quick)
    limited = subprocess.run(
        ["sh", "-c", 'ulimit -f 15; exec "$@"', "sh", *command], capture_output=True
    )
    assert (limited.returncode, b"Traceback" in limited.stderr) == (1, False)
    with (tmp_path / ".rise-fast/shard-0-of-1.jsonl").open("ab") as journal:
        journal.write(b'{"image": "05')
    assert_finishes(photos, tmp_path, quick, unbroken[0])


def test_shards_at_once_give_one_run(photos, quick, unbroken, tmp_path):
    command = [*COMMAND, "label", photos, tmp_path, "--library", unbroken[0], "-q", *flags(quick)]
    processes = [subprocess.Popen([*command, "--shard", f"{index}/3"]) for index in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert contents(tmp_path / "masks") == contents(unbroken[0] / "masks")
    assert records(tmp_path) == records(unbroken[0])
