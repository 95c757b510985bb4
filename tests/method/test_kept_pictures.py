import os
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

from rise_fast import Labeler, scene_reader
from rise_fast.backbone import Backbone
from tests.helpers import blob, iou


@pytest.fixture
def quick(quick, gpu):
    return quick | {"device": gpu}


@pytest.fixture
def reads(monkeypatch):
    reader = Mock(wraps=scene_reader.read_picture)
    monkeypatch.setattr(scene_reader, "read_picture", reader)
    return reader.call_args_list


@pytest.mark.parametrize(("recipe", "steps"), [("rise", 2), ("coarse", 2), ("refined", 3)])
def test_a_file_is_read_once_for_the_same_result(gpu, tiny, photos, reads, recipe, steps):
    options = {"backbone": tiny, "device": gpu, "recipe": recipe, "batch_size": 1}
    if recipe == "refined":
        options["without"] = ["head"]  # a GPU's gradients are not reproducible
    framed = np.pad(np.array(blob(9)[0]), [(30, 30), (0, 0), (0, 0)])
    Image.fromarray(framed).save(photos / "003.png")

    def labelled(cache_gb):
        reads.clear()
        labeler = Labeler(**options, cache_gb=cache_gb)
        results = labeler.fit(photos).predict(photos)
        return len(reads), {result.name: result.probability for result in results}

    (once, kept), (each_step, read_again) = labelled(None), labelled(0)
    assert (once, each_step) == (6, 6 * steps)
    np.testing.assert_equal(kept, read_again)


def test_pictures_get_the_room_that_features_leave(quick, photos, reads, backbone_calls):
    feature_bytes = Labeler(**quick).fit(photos)._embed.kept_bytes
    labeler = Labeler(**quick, cache_gb=(feature_bytes + 1.5 * 476 * 476 * 3) / 1e9).fit(photos)
    reads.clear()
    backbone_calls.clear()
    labeler.predict(photos)
    assert (len(reads), sum(backbone_calls)) == (5, 0)


def test_a_labelled_picture_is_let_go(quick, photos, reads):
    labeler = Labeler(**quick).fit(photos)
    labeler.predict(photos)
    reads.clear()
    labeler.predict(photos)
    assert len(reads) == 6


def test_a_file_saved_since_the_fit_is_read_again(quick, photos):
    labeler, path = Labeler(**quick).fit(photos), photos / "000.png"
    picture, truth = blob(7, (300, 200))
    picture.save(path)
    os.utime(path, (1, 1))
    assert iou(labeler.predict(photos)[0].mask, truth) > 0.7


def test_a_coarse_mask_edited_since_the_fit_counts(gpu, tiny, photos, tmp_path):
    (masks := tmp_path / "masks").mkdir()
    Image.fromarray(blob(0)[1]).save(masks / "000.png")
    labeler = Labeler(backbone=tiny, device=gpu, recipe="coarse", coarse_masks=masks).fit(photos)
    Image.fromarray(edited := ~blob(0)[1]).save(masks / "000.png")
    assert iou(labeler.predict(photos)[0].mask, edited) > 0.8


@pytest.mark.parametrize("cache_gb", [None, 0])
def test_pictures_give_way_when_memory_runs_out(quick, photos, monkeypatch, cache_gb):
    labeler, call = Labeler(**quick, cache_gb=cache_gb, batch_size=4), Backbone.__call__

    def cramped(backbone, pixels):
        if len(labeler._pictures):
            raise torch.OutOfMemoryError
        return call(backbone, pixels)

    monkeypatch.setattr(Backbone, "__call__", cramped)
    assert len(labeler.fit(photos).predict(photos)) == 6
