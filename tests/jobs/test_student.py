import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rise_fast
from rise_fast import RiseError, RiseWarning, Student
from rise_fast.jobs.train import pair_up
from rise_fast.student import trainer
from rise_fast.student.augment import augment
from rise_fast.student.loss import enlarged
from rise_fast.student.weights import load_student
from tests.helpers import COMMAND, blob, flags, iou, rate_in_falling_order, read, write_photos

SMALL = {"encoder": "resnet18.a1_in1k", "side": 64, "learning_rate": 1e-3, "precision": "fp32"}


@pytest.fixture(scope="module")
def labelled(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    rise_fast.label(
        write_photos(folder / "photos", 6), folder / "run", **quick, prototypes="argmin"
    )
    return folder / "photos", folder / "run"


@pytest.fixture(scope="module")
def trained(labelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("student")
    with torch.no_grad(), torch.autocast("cpu"):  # a caller's modes must do no harm
        rise_fast.train(*labelled, out, **SMALL, epochs=40, decay_epoch=30)
    return out


def test_reproduces_the_authors_network(data, tmp_path):
    random, weights = np.random.RandomState(0), {}
    for name, shape in json.loads((data / "authors/sinet_v2_layout.json").read_text()).items():
        if len(shape) > 1:
            values = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        elif shape and name.endswith(("weight", "running_var")):
            values = random.uniform(0.5, 1.5, shape)
        else:
            values = 0.1 * random.standard_normal(shape) if shape else 0
        weights[name] = torch.tensor(values, dtype=torch.float32 if shape else torch.int64)
    torch.save(weights, tmp_path / "Net_epoch_best.pth")
    network, _ = load_student(tmp_path / "Net_epoch_best.pth")
    found = network(torch.tensor(random.standard_normal((1, 3, 128, 128))).float())
    found = [enlarged(logits, 128)[0, 0].numpy() for logits in found]
    for ours, theirs in zip(found, np.load(data / "authors/sinet_v2_output.npy"), strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


def test_a_folder_smaller_than_a_batch_is_learnt(trained, tmp_path):
    assert (
        rise_fast.predict(
            trained, write_photos(tmp_path / "new", 3, first=20), tmp_path / "out"
        ).labelled
        == 3
    )
    for seed in range(20, 23):
        assert iou(read(tmp_path / f"out/masks/{seed:03}.png"), blob(seed)[1]) > 0.7
    board = EventAccumulator(str(trained / "tensorboard")).Reload()
    rates = [event.value for event in board.Scalars("learning_rate")]
    assert rates == pytest.approx([1e-3] * 29 + [1e-4] * 11)
    assert board.Tags()["images"]


def test_a_student_does_not_write_into_a_labellers_run(trained, labelled):
    with pytest.raises(RiseError, match="was labelled with student"):
        rise_fast.predict(trained, *labelled)


def test_the_student_exports(trained, tmp_path):
    assert rise_fast.export_onnx(tmp_path / "student.onnx", model=trained) < 1e-4
    with pytest.raises(RiseError, match=r"student\.onnx is an export"):
        rise_fast.Student(tmp_path / "student.onnx")


def test_a_killed_run_ends_as_an_unbroken_one(labelled, tmp_path):
    options = SMALL | {"epochs": 12, "decay_epoch": 9, "device": "cpu"}
    process = subprocess.Popen(
        [*COMMAND, "train", *labelled, tmp_path / "killed", "-q", *flags(options)]
    )
    while not (tmp_path / "killed/checkpoint.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert not (tmp_path / "killed/model.safetensors").exists()
    with pytest.raises(RiseError, match="trained with seed 0, not 1"):
        rise_fast.train(*labelled, tmp_path / "killed", **options, seed=1)
    for name in ("killed", "unbroken"):
        rise_fast.train(*labelled, tmp_path / name, **options)
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "model.safetensors") for name in ("killed", "unbroken"))
    )


def test_compiled_blocks_train_the_same_student(labelled, tmp_path, monkeypatch):
    options = SMALL | {"encoder": "test_resnet", "random_encoder": True, "device": "cpu"}
    rise_fast.train(*labelled, tmp_path / "plain", **options, epochs=2)

    def compiling(network, *others):
        trainer._compile_blocks(network.encoder)
        return trainer.Trainer(network, *others)

    graphs = []
    monkeypatch.setattr("rise_fast.jobs.train.Trainer", compiling)
    # Traced, but not turned into C++, which takes minutes.
    with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph):
        rise_fast.train(*labelled, tmp_path / "compiled", **options, epochs=2)
    assert graphs
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "model.safetensors") for name in ("compiled", "plain"))
    )


def test_two_processes_train_one_student(labelled, tmp_path):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29517",
    ]
    options = SMALL | {"epochs": 40, "decay_epoch": 30, "device": "cpu"}
    subprocess.run(
        [*launcher, "-m", "rise_fast", "train", *labelled, tmp_path, "-q", *flags(options)],
        check=True,
    )
    picture, truth = blob(20)
    assert iou(Student(tmp_path).predict(picture)[0].mask, truth) > 0.7


@pytest.mark.parametrize(("keep", "same_as_last"), [("last", True), ("best", False)])
def test_validation_chooses_only_when_asked(labelled, tmp_path, monkeypatch, keep, same_as_last):
    scores = iter([0.9, 0.1])
    monkeypatch.setattr(
        "rise_fast.student.scribe.summarise", lambda _: {"s_measure": next(scores), "mae": 0}
    )
    validation = {"validation_images": labelled[0], "validation_masks": labelled[1]}
    rise_fast.train(*labelled, tmp_path, **SMALL, **validation, epochs=2, keep=keep)
    last = load_file(tmp_path / "checkpoint.safetensors")["network.decoder.score.weight"]
    assert (
        torch.equal(load_file(tmp_path / "model.safetensors")["decoder.score.weight"], last)
        == same_as_last
    )


def test_a_bad_validation_file_costs_only_itself(labelled, tmp_path):
    photos = shutil.copytree(labelled[0], tmp_path / "photos")
    options = SMALL | {"validation_images": photos, "validation_masks": labelled[1], "epochs": 1}
    (photos / "002.png").write_bytes(b"damaged")
    summary = rise_fast.train(*labelled, tmp_path / "out", **options)
    assert (summary.labelled, list(summary.failures)) == (6, [str(photos / "002.png")])
    board = EventAccumulator(str(tmp_path / "out/tensorboard")).Reload()
    assert len(board.Scalars("validation/s_measure")) == 1
    for path in photos.iterdir():
        path.write_bytes(b"damaged")
    with pytest.raises(RiseError, match=r"no validation pair can be read: .*000\.png"):
        rise_fast.train(*labelled, tmp_path / "other", **options)


def test_a_run_does_not_pass_for_a_shorter_one(labelled, trained):
    with pytest.raises(RiseError, match="has had 40 epochs"):
        rise_fast.train(*labelled, trained, **SMALL, epochs=39, decay_epoch=30)


def test_pairing_names_the_unpaired_and_drops_the_unsure(labelled, tmp_path):
    photos = write_photos(shutil.copytree(labelled[0], tmp_path / "more"), 1, first=50)
    run = shutil.copytree(labelled[1], tmp_path / "run")
    rate_in_falling_order(run)
    with pytest.warns(RiseWarning, match=r"1 pictures have no mask: 050\.png"):
        assert len(pair_up(photos, run, 0.65)) == 4


def test_weights_that_cannot_be_fetched_are_an_error(labelled, tmp_path):
    with pytest.raises(RiseError, match="ImageNet weights"):
        rise_fast.train(*labelled, tmp_path, encoder=f"local-dir:{tmp_path}/absent")


def test_augmentation_keeps_masks_on_their_objects():
    mask = np.array(Image.fromarray(blob(3)[1]).resize((64, 64))) * np.uint8(255)
    samples = torch.from_numpy(mask)[None, ..., None].expand(40, -1, -1, 4)
    pictures, masks = augment(
        samples, torch.tensor([[160.0, 120]] * 40), torch.Generator().manual_seed(0)
    )
    bright = pictures[:, :1] > (pictures.amax((1, 2, 3), True) + pictures.amin((1, 2, 3), True)) / 2
    assert (bright == (masks > 0.5)).float().mean() > 0.99
    assert len({layer.numpy().tobytes() for layer in masks}) == 40
