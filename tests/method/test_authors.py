"""Against what the authors' scripts gave, in fp32 with dinov2-small and K = 5."""

import numpy as np
import pytest
import torch

from benchmarks.scoring import cache_features
from rise_fast import Labeler, Library, ops
from rise_fast.backbone import Backbone
from rise_fast.inputs.listing import describe_file
from rise_fast.inputs.pictures import read_picture
from rise_fast.refine.sam import Sam
from tests.helpers import iou, read

OPTIONS = {"backbone": "dinov2-small", "precision": "fp32"}


@pytest.fixture(scope="module")
def paths(data):
    return [
        data / "train/Imgs" / name for name in (data / "authors/images.txt").read_text().split()
    ]


@pytest.fixture(scope="module", autouse=True)
def each_view_once(tmp_path_factory):
    """These tests look at the same pictures, and a pass in fp32 is slow."""
    uncached = Backbone.__call__, Sam.embed
    cache_features(tmp_path_factory.mktemp("features"))
    yield
    Backbone.__call__, Sam.embed = uncached


def theirs(data, folder, paths):
    return [read(data / "authors" / folder / f"{path.stem}.png") for path in paths]


def test_features(data, paths):
    backbone = Labeler(**OPTIONS).backbone
    picture = read_picture(describe_file(str(paths[0]), "first"))
    features = backbone(ops.crop([picture.pixels.to(backbone.device)], None, 476))[0].cpu()
    expected = torch.from_numpy(np.load(data / "authors/features.npy")).float().view_as(features)
    assert torch.cosine_similarity(features, expected, dim=-1).min() >= 0.9999


def test_coarse_masks(data, paths):
    results = Labeler(recipe="coarse", **OPTIONS).fit(paths).predict(paths)
    pairs = zip(results, theirs(data, "coarse", paths), strict=True)
    assert np.mean([(result.mask == mask).mean() for result, mask in pairs]) >= 0.995


def test_prototypes_from_their_coarse_masks(data, paths):
    ours = (
        Labeler(recipe="rise", coarse_masks=data / "authors/coarse", **OPTIONS).fit(paths).library
    )
    expected = Library.load(data / "authors/prototype")
    for side in ("foreground", "background"):
        cosines = getattr(ours, side).cpu() @ getattr(expected, side).T
        assert cosines.shape == (21, 21)
        assert min(cosines.amax(0).min(), cosines.amax(1).min()) > 0.9999


def test_final_masks_from_their_library(data, paths):
    paths = paths[::4]  # each takes six passes in fp32
    labeler = Labeler(library=data / "authors/prototype", top_k=5, precision="fp32")
    pairs = zip(labeler.predict(paths), theirs(data, "masks", paths), strict=True)
    overlaps = [iou(result.mask, mask) for result, mask in pairs]
    assert np.mean(overlaps) >= 0.99
