import numpy as np
import onnxruntime
import pytest
import torch

import rise_fast
from rise_fast import Labeler, RiseError, onnx_files
from tests.helpers import blob, iou

PICTURES = [blob(seed)[0] for seed in range(4)]
HAS_CUDA = "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@pytest.fixture(scope="module")
def exported(tiny, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "tiny.onnx"
    assert rise_fast.export_onnx(path, backbone=tiny) < 1e-4
    return path


def test_the_batch_is_dynamic_and_no_local_path_leaks(tiny, exported):
    pixels = np.zeros((3, 476, 476, 3), np.uint8)
    (features,) = onnxruntime.InferenceSession(exported).run(["features"], {"pixels": pixels})
    assert features.shape == (3, 34, 34, 64)
    assert b"rise_fast/backbone" not in exported.read_bytes()
    assert bytes(tiny.parent) not in exported.read_bytes()


def test_an_export_may_have_any_name(exported, tmp_path):
    (tmp_path / "backbone").hardlink_to(exported)
    assert Labeler(backbone=tmp_path / "backbone").backbone.runtime == "onnx"


@pytest.mark.parametrize("how", ["own file", "exported on demand", "fp16"])
def test_masks_agree_with_torchs(quick, exported, how):
    common = quick | {"device": "auto" if HAS_CUDA else "cpu", "precision": "fp32"}
    plain = Labeler(**common).fit(PICTURES)
    options = {"backbone": exported} if how == "own file" else {"runtime": "onnx"}
    options["precision"] = "fp16" if how == "fp16" else "fp32" if HAS_CUDA else "auto"
    other = Labeler(**common | options, library=plain.library)
    for ours, theirs in zip(other.predict(PICTURES), plain.predict(PICTURES), strict=True):
        assert iou(ours.mask, theirs.mask) >= (0.97 if how == "fp16" else 0.995)


def test_a_wrong_export_is_not_written(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_files.Session, "__call__", lambda *_: torch.ones(1, 34, 34, 64))
    with pytest.raises(RiseError, match="differs from torch"):
        rise_fast.export_onnx(tmp_path / "wrong.onnx", backbone=tiny)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(HAS_CUDA, reason="it has CUDA")
def test_falling_back_to_the_cpu_is_an_error(exported):
    with pytest.raises(RiseError, match="fell back to the CPU"):
        onnx_files.Session(exported, torch.device("cuda", 0), (34, 34, 64))
