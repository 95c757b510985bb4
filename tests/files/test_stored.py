"""What earlier releases stored must open in this one. Add samples to stored/ for each version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import rise_fast
from rise_fast import Labeler, Library, RiseError, Student
from rise_fast.backbone import Backbone
from tests.helpers import blob, iou, write_tiny_backbone

RUNS = sorted((Path(__file__).parent / "stored").glob("run-v*"))
# To keep these small, each of the student's tensors is filled with its own mean.
MODELS = sorted((Path(__file__).parent / "stored").glob("models-v*.zip"))


@pytest.fixture
def library(tmp_path):
    Library(torch.eye(4)[:2], torch.eye(4)[2:]).save(path := tmp_path / "library.safetensors")
    return path


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_run_still_labels_and_exports(run, tmp_path):
    picture, truth = blob(40)
    labeler = Labeler(library=run, backbone=write_tiny_backbone(tmp_path / "tiny"))
    assert iou(labeler.predict(picture)[0].mask, truth) > 0.9
    exported = rise_fast.export(shutil.copytree(run, tmp_path / "run"), tmp_path / "coco.json")
    assert len(json.loads(exported.read_text())["annotations"]) == 2


@pytest.fixture(params=MODELS, ids=lambda path: path.stem)
def models(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_a_stored_student_predicts_and_trains_on(models):
    assert Student(models / "student").predict(blob(0)[0])[0].mask.shape == (120, 160)
    options = {"encoder": "test_resnet", "random_encoder": True, "side": 64, "precision": "fp32"}
    rise_fast.train(models / "photos", models / "masks", models / "student", **options, epochs=2)
    assert load_file(models / "student/checkpoint.safetensors")["optimiser.0.step"] == 2


def test_a_stored_onnx_file_gives_the_features_of_its_weights(models):
    stored = Backbone(models / "backbone.onnx", torch.device("cpu"))
    fresh = Backbone(write_tiny_backbone(models / "tiny", width=8), torch.device("cpu"), "fp32")
    pixels = torch.from_numpy(np.array(blob(0, (476, 476))[0]))[None]
    assert stored.identity.fingerprint == fresh.identity.fingerprint
    torch.testing.assert_close(stored(pixels), fresh(pixels), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "damage", [lambda old: old[:-9], lambda old: old[:-1] + b"!", lambda _: b""]
)
def test_a_damaged_library_is_refused(library, damage):
    library.write_bytes(damage(library.read_bytes()))
    with pytest.raises(RiseError, match=r"library\.safetensors is damaged"):
        Library.load(library)


@pytest.mark.parametrize(
    ("change", "words"), [({"version": "2"}, "newer"), ({"format": "pt"}, "not a rise-fast")]
)
def test_a_newer_or_foreign_file_is_neither_read_nor_replaced(library, change, words):
    ours = Library.load(library)
    with safe_open(library, "pt") as file:
        save_file(load_file(library), other := library.with_name("other"), file.metadata() | change)
    for action in (Library.load, ours.save):
        with pytest.raises(RiseError, match=words):
            action(other)
