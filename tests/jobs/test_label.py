import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import rise_fast
from rise_fast import RiseError
from rise_fast.cli import main
from rise_fast.runs.folder import RunFolder
from rise_fast.runs.writer import RunWriter, Shard
from tests.helpers import blob, contents, flags, records, write_photos


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(photos, out, quick):
    return lambda **options: rise_fast.label(photos, out, **quick | options)


def test_the_run_folder(photos, out, run):
    write_photos(photos / "sub dir", 1, first=9)
    assert run(soft=True).labelled == 7
    mask, soft = (Image.open(out / folder / "sub dir/009.png") for folder in ("masks", "soft"))
    assert (mask.mode, mask.size, set(np.unique(mask))) == ("L", (160, 120), {0, 255})
    assert (
        np.array(soft)[np.array(mask) > 0].min() >= 128 >= np.array(soft)[np.array(mask) == 0].max()
    )
    assert records(out)["sub dir/009.png"]["mask"] == "masks/sub dir/009.png"
    visible = {"library.safetensors", "manifest.jsonl", "masks", "report.html", "run.json", "soft"}
    assert {path.name for path in out.glob("[!.]*")} == visible


def test_a_bad_file_costs_only_itself(photos, out, quick, capsys):
    (photos / "empty.jpg").touch()
    (photos / "phone.HEIC").write_bytes(b"heic")
    (photos / "cut.png").write_bytes((photos / "000.png").read_bytes()[:999])
    (photos / "gone.jpg").symlink_to("nowhere")
    os.mkfifo(photos / "pipe.jpg")
    for _ in range(2):
        assert main(["label", str(photos), str(out), *flags(quick)]) == 3
        failed = {
            name: record["error"]
            for name, record in records(out).items()
            if record["status"] != "ok"
        }
        said = capsys.readouterr().err
        assert all(f"{name}: {cause}" in said for name, cause in failed.items())
        assert (len(failed), len(contents(out / "masks"))) == (5, 6)
        assert len((out / "manifest.jsonl").read_text().splitlines()) == 11


def test_a_rerun_labels_only_what_is_new_changed_or_missing(photos, out, run):
    run()
    before = contents(out)
    assert (run().labelled, contents(out)) == (0, before)
    blob(77)[0].save(photos / "001.png")
    write_photos(photos, 1, first=6)
    (out / "masks/002.png").unlink()
    summary, after = run(), contents(out)
    assert (summary.labelled, summary.done_before) == (3, 4)
    assert after["masks/001.png"] != before["masks/001.png"]
    assert all(after[name] == before[name] for name in ("library.safetensors", "masks/002.png"))


def test_a_picture_that_breaks_loses_its_stale_mask(photos, out, run):
    run()
    (photos / "001.png").write_bytes(b"rubbish")
    assert run().failed == 1
    assert not (out / "masks/001.png").exists()


@pytest.mark.parametrize(
    "other", [{"views": 2}, {"top_k": 2}, {"precision": "fp32"}, {"seed": 1}], ids=str
)
def test_other_settings_never_mix_in(out, run, other):
    run()
    before = contents(out)
    with pytest.raises(RiseError, match=f"was labelled with {next(iter(other))}"):
        run(**other)
    assert contents(out) == before


def test_another_library_never_mixes_in(photos, out, run, quick, tmp_path):
    run()
    rise_fast.fit(photos, tmp_path / "other", **quick, fit_images=2)
    with pytest.raises(RiseError, match="another library"):
        run(library=tmp_path / "other")
    assert run(library=out / "library.safetensors").done_before == 6


def test_a_failed_start_does_not_bind_the_settings(run):
    with pytest.raises(RiseError, match="top_k is 99"):
        run(top_k=99)
    assert run().labelled == 6


@pytest.mark.parametrize(
    "name", ["masks/003.png", "manifest.jsonl", "report.html", "library.safetensors", "run.json"]
)
def test_other_peoples_files_are_never_overwritten(out, run, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_bytes(b"annotations")
    with pytest.raises(RiseError, match=name):
        run()
    assert contents(out) == {name: b"annotations"}


def test_an_edited_mask_is_never_overwritten(photos, out, run):
    run()
    (out / "masks/001.png").write_bytes(b"corrected")
    assert run().labelled == 0
    blob(77)[0].save(photos / "001.png")
    with pytest.raises(RiseError, match=r"masks/001\.png"):
        run()
    assert (out / "masks/001.png").read_bytes() == b"corrected"


def test_a_moved_folder_goes_on_but_another_one_is_refused(photos, out, run, quick, tmp_path):
    run()
    assert (
        rise_fast.label(shutil.copytree(photos, tmp_path / "moved"), out, **quick).done_before == 6
    )
    (tmp_path / "other").mkdir()
    blob(77)[0].save(tmp_path / "other/001.png")
    with pytest.raises(RiseError, match="would replace"):
        rise_fast.label(tmp_path / "other", out, **quick)


@pytest.mark.parametrize("inner", ["", "out"])
def test_a_run_inside_its_pictures_is_not_read_back(photos, quick, inner):
    rise_fast.label(photos, photos / inner, **quick, soft=True)
    summary = rise_fast.label(photos, photos / inner, **quick, soft=True)
    assert (summary.labelled, summary.done_before) == (0, 6)


@pytest.mark.parametrize("shard", ["0/1", "0/2"])
def test_two_runs_do_not_share_a_folder(out, run, shard):
    run()
    with (
        RunWriter(RunFolder(out), [], Shard.parse(shard), False),
        pytest.raises(RiseError, match="another run"),
    ):
        run()


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("manifest.jsonl", lambda old: old[:-20], "damaged in line 6"),
        ("manifest.jsonl", lambda old: old.replace(b"masks/", b"masks/../../"), "outside the run"),
        ("run.json", lambda old: json.dumps(json.loads(old) | {"version": "9"}).encode(), "newer"),
        ("library.safetensors", lambda old: old[:-20], "damaged"),
    ],
)
def test_a_damaged_run_is_refused(out, run, name, damage, words):
    run()
    (out / name).write_bytes(damage((out / name).read_bytes()))
    with pytest.raises(RiseError, match=words):
        run()
