import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from rise_fast.cli import main
from rise_fast.devices import fast_precisions
from rise_fast.errors import RiseError, import_extra
from tests.helpers import blob, flags


def test_help_and_eval_do_not_import_torch():
    code = "import sys, rise_fast.cli, rise_fast.jobs.evaluate; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_eval_pairs_by_stem_and_names_the_rest(tmp_path, capsys):
    mask = blob(0)[1]
    for name in (
        "ours/a.1.png",
        "ours/extra.png",
        "ours/bad.png",
        "true/a.1.bmp",
        "true/lost.png",
        "true/bad.png",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(mask * np.uint8(1 if "true" in name else 255)).save(tmp_path / name)
    (tmp_path / "ours/bad.png").write_bytes(b"")
    assert main(["eval", str(tmp_path / "ours"), str(tmp_path / "true"), "--json"]) == 3
    said = capsys.readouterr()
    scores = json.loads(said.out)
    assert (scores["images"], scores["missing"], scores["unpaired"]) == (
        1,
        ["lost.png"],
        ["extra.png"],
    )
    assert (scores["s_measure"], scores["weighted_f"], scores["mae"]) == pytest.approx((1, 1, 0))
    assert all(name in said.err for name in ("lost.png", "extra.png", "bad.png: the file is empty"))


def test_fit_then_label_with_its_library(photos, quick, tmp_path, capsys):
    assert main(["fit", str(photos), str(tmp_path / "library"), *flags(quick)]) == 0
    assert (
        main(["label", str(photos), str(tmp_path / "out"), "--library", str(tmp_path / "library")])
        == 0
    )
    assert "images/s (read" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("label {0}/absent {0}/out", "No such file"),
        ("label {0} {0}/000.png", "is a file"),
        ("label {0} {0}/out --backbone {0}", "no config.json"),
        ("label {0} {0}/out --library {0}/000.png", "damaged"),
        ("label {0} {0}/out --shard 2/2", "I from 0"),
        ("label {0} {0}/out --shard 0/2", "run fit once"),
        ("label {0} {0}/out --device cuda:99", "cannot be used"),
        ("fit {0} {0}/000.png", "will not overwrite"),
        ("export {0} {0}/out", "not a run folder"),
        ("export-onnx {0}/000.png --backbone random:dinov2-small", "as ONNX"),
        ("predict {0}/000.png {0} {0}/out", "000.png"),
        ("train {0} {0} {0}/out --encoder nonesuch", "nonesuch"),
        ("bench --labeller nowhere:nothing", "cannot import"),
    ],
)
def test_user_errors_are_one_plain_line(photos, capsys, line, words):
    assert main(line.format(photos).split()) == 1
    assert words in capsys.readouterr().err.partition("rise-fast: error: ")[2]


def test_a_missing_extra_names_its_install_command(photos, quick, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert (
        main(["fit", str(photos), str(photos / "library"), "--search", "faiss", *flags(quick)]) == 1
    )
    assert 'pip install "rise-fast[faiss]"' in capsys.readouterr().err


def test_an_extra_without_builds_for_the_latest_python_names_its_own(
    quick, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert main(["export-onnx", str(tmp_path / "a.onnx"), "--backbone", quick["backbone"]]) == 1
    assert 'With Python 3.14, run: pip install "rise-fast[onnx]"' in capsys.readouterr().err


@pytest.mark.parametrize("extra", ["onnx-gpu", "ray"])
def test_the_other_such_extras_name_it_too(extra):
    with pytest.raises(RiseError, match=r"With Python 3\.14"):
        import_extra("a_module_that_is_absent", extra)


def test_info_checks_the_kernels(capsys, monkeypatch):
    assert main(["info"]) == 0
    monkeypatch.setattr("rise_fast.ops.diffuse", lambda features, maps: 1 - maps)
    for name in ("quantised.rounded_attention", "fused.attention"):
        monkeypatch.setattr(f"rise_fast.backbone.{name}", lambda qkv: qkv[:, :, 0].flatten(2))
    assert main(["info"]) == 1
    said = capsys.readouterr().out
    assert "diffuse   WRONG RESULT" in said
    assert ("int8      FAILED" in said) == ("int8" in fast_precisions(torch.device("cpu")))


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "rise_fast", "info"]
    run = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, "")
