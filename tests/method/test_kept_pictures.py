import os
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

from rise_fast import Labeler, engine
from rise_fast.backbone import Backbone
from tests.helpers import blob, iou, write_photos


@pytest.fixture
def quick(quick, gpu):
    return quick | {"device": gpu}


@pytest.fixture
def folder(tmp_path):
    return write_photos(tmp_path / "photos", 4)


@pytest.fixture
def reads(monkeypatch):
    monkeypatch.setattr(engine, "read_picture", reader := Mock(wraps=engine.read_picture))
    return reader.call_args_list


@pytest.mark.parametrize(("recipe", "steps"), [("rise", 2), ("coarse", 2), ("refined", 3)])
def test_a_file_is_read_once_for_the_same_result(gpu, tiny, folder, reads, recipe, steps):
    options = {"backbone": tiny, "device": gpu, "recipe": recipe, "batch_size": 1}
    if recipe == "refined":
        options["without"] = ["head"]  # a GPU's gradients are not reproducible
    framed = np.pad(np.array(blob(9)[0]), [(30, 30), (0, 0), (0, 0)])
    Image.fromarray(framed).save(folder / "003.png")

    def labelled(cache_gb):
        reads.clear()
        labeler = Labeler(**options, cache_gb=cache_gb)
        results = labeler.fit(folder).predict(folder)
        return len(reads), {result.name: result.probability for result in results}

    (once, kept), (each_step, read_again) = labelled(None), labelled(0)
    assert (once, each_step) == (4, 4 * steps)
    np.testing.assert_equal(kept, read_again)


def test_pictures_get_the_room_that_features_leave(quick, folder, reads, backbone_calls):
    feature_bytes = Labeler(**quick).fit(folder)._embed.kept_bytes
    labeler = Labeler(**quick, cache_gb=(feature_bytes + 1.5 * 476 * 476 * 3) / 1e9).fit(folder)
    reads.clear()
    backbone_calls.clear()
    labeler.predict(folder)
    assert (len(reads), sum(backbone_calls)) == (3, 0)


def test_a_labelled_picture_is_let_go(quick, folder, reads):
    labeler = Labeler(**quick).fit(folder)
    labeler.predict(folder)
    reads.clear()
    labeler.predict(folder)
    assert len(reads) == 4


def test_a_file_saved_since_the_fit_is_read_again(quick, folder):
    labeler, path = Labeler(**quick).fit(folder), folder / "000.png"
    picture, truth = blob(7, (300, 200))
    picture.save(path)
    os.utime(path, (1, 1))
    assert iou(labeler.predict(folder)[0].mask, truth) > 0.7


def test_a_coarse_mask_edited_since_the_fit_counts(gpu, tiny, folder, tmp_path):
    (masks := tmp_path / "masks").mkdir()
    Image.fromarray(blob(0)[1]).save(masks / "000.png")
    labeler = Labeler(backbone=tiny, device=gpu, recipe="coarse", coarse_masks=masks).fit(folder)
    Image.fromarray(edited := ~blob(0)[1]).save(masks / "000.png")
    assert iou(labeler.predict(folder)[0].mask, edited) > 0.8


@pytest.mark.parametrize("cache_gb", [None, 0])
def test_pictures_give_way_when_memory_runs_out(quick, folder, monkeypatch, cache_gb):
    labeler, call = Labeler(**quick, cache_gb=cache_gb, batch_size=4), Backbone.__call__

    def cramped(backbone, pixels):
        if len(labeler._pictures):
            raise torch.OutOfMemoryError
        return call(backbone, pixels)

    monkeypatch.setattr(Backbone, "__call__", cramped)
    assert len(labeler.fit(folder).predict(folder)) == 4
