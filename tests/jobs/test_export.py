"""Each format is read back by a real consumer."""

import io
import shutil
import zipfile

import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as codec
from pycocotools.coco import COCO

import rise_fast
from rise_fast import RiseError
from rise_fast.exports.items import polygons
from tests.helpers import iou, rate_in_falling_order, write_photos

pytestmark = pytest.mark.filterwarnings("ignore")

RING = np.zeros((120, 160), bool)
RING[10:90, 0:80], RING[100:, 120:] = True, True
RING[30:60, 20:50] = False
MASKS = {"000": RING, "001": np.zeros_like(RING), "sub é/002": ~RING}


@pytest.fixture(scope="module")
def run(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    write_photos(write_photos(folder / "photos", 2) / "sub é", 1, first=2)
    rise_fast.label(folder / "photos", folder / "run", **quick)
    for stem, mask in MASKS.items():
        Image.fromarray(mask).save(folder / f"run/masks/{stem}.png")
    return folder / "run"


@pytest.mark.parametrize("as_polygons", [False, True])
@pytest.mark.parametrize(("instances", "counts"), [("image", [1, 0, 1]), ("component", [2, 0, 2])])
def test_coco(run, tmp_path, as_polygons, instances, counts):
    coco = COCO(rise_fast.export(run, tmp_path, instances=instances, polygons=as_polygons))
    for image, (stem, mask), count in zip(coco.imgs.values(), MASKS.items(), counts, strict=True):
        annotations = coco.imgToAnns[image["id"]]
        assert (image["file_name"], len(annotations)) == (f"{stem}.png", count)
        assert sum(annotation["area"] for annotation in annotations) == mask.sum()
        assert (sum(map(coco.annToMask, annotations)) != mask).mean() <= (
            0.002 if as_polygons else 0
        )


@given(st.integers(0, 10**6))
def test_polygons_hold_any_mask(seed):
    mask = np.kron(np.random.default_rng(seed).random((7, 9)) < 0.6, np.ones((8, 8), bool))
    shapes = [polygon.ravel().tolist() for polygon in polygons(mask)]
    assert iou(codec.decode(codec.merge(codec.frPyObjects(shapes, *mask.shape))) > 0, mask) > 0.97


@pytest.mark.parametrize("instances", ["image", "component"])
def test_yolo(run, tmp_path, instances):
    folder = rise_fast.export(
        run, tmp_path / "yolo", format="yolo", instances=instances, class_name="a: 'b'"
    )
    found = []
    for part in ("", "sub é"):
        paths = (str(folder / name) for name in (f"images/{part}", f"labels/{part}", "data.yaml"))
        dataset = supervision.DetectionDataset.from_yolo(*paths, force_masks=True)
        assert dataset.classes == ["a: 'b'"]
        found += [detections for _, _, detections in sorted(dataset, key=lambda item: item[0])]
    assert len(found[1]) == 0
    assert min(iou(found[0].mask.any(0), RING), iou(found[2].mask.any(0), ~RING)) > 0.93


def test_cvat(run, tmp_path):
    path = rise_fast.export(run, tmp_path / "task.zip", format="cvat", instances="component")
    with zipfile.ZipFile(path) as archive:
        assert archive.read("ImageSets/Segmentation/default.txt").decode().splitlines() == list(
            MASKS
        )
        assert archive.read("labelmap.txt") == b"background:0,0,0::\nobject:128,0,0::\n"
        for stem, mask in MASKS.items():
            classes, objects = (
                np.array(Image.open(io.BytesIO(archive.read(f"Segmentation{kind}/{stem}.png"))))
                for kind in ("Class", "Object")
            )
            assert np.array_equal(classes, mask[..., None] * [128, 0, 0])
            assert np.array_equal(objects.any(2), mask)
    assert set(map(tuple, objects.reshape(-1, 3))) == {(0, 0, 0), (128, 0, 0), (0, 128, 0)}


def test_ones_with_a_confidence_floor(run, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    rate_in_falling_order(run)
    folder = rise_fast.export(run, tmp_path / "ones", format="png", min_confidence=0.95)
    assert [path.name for path in folder.rglob("*.png")] == ["000.png"]
    assert np.array_equal(Image.open(folder / "000.png"), RING.astype(int))


@pytest.mark.parametrize("name", ["coco", "yolo", "cvat", "png"])
def test_nothing_is_overwritten(run, tmp_path, name):
    rise_fast.export(run, tmp_path, format=name)
    with pytest.raises(RiseError, match="will not overwrite"):
        rise_fast.export(run, tmp_path, format=name)
