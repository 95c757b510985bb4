import json
import re
from unittest.mock import Mock

import pytest
import torch
from PIL import Image

import rise_fast
from rise_fast import RiseError, RiseWarning
from rise_fast.backbone import checkpoint
from rise_fast.backbone.network import Architecture
from rise_fast.cli import main
from rise_fast.comparison import measuring
from rise_fast.comparison.presenting import table
from rise_fast.errors import WeightsError
from rise_fast.refine import sam
from tests.helpers import FREE_THREADED, blob, contents


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(measuring, "LATENCY_CALLS", 1)


@pytest.fixture
def truth(tmp_path):
    (tmp_path / "truth").mkdir()
    for seed in range(6):
        Image.fromarray(blob(seed)[1]).save(tmp_path / f"truth/{seed:03}.png")
    return tmp_path / "truth"


def test_a_recipe_beside_the_users_own_labeller(photos, truth, tiny, tmp_path):
    files = {"json": tmp_path / "figures.json", "plot": tmp_path / "plot.png"}
    own = {"$red^$": red}
    rise_fast.bench(
        photos,
        labellers=own,
        only=["rise", "student"],
        backbone=tiny,
        truth=truth,
        limit=2,
        **files,
    )
    comparison = json.loads(files["json"].read_text())
    rows = comparison["labellers"]
    assert rows["$red^$"]["quality"]["iou"] == 1
    assert "vote" in rows["rise"]["stage_ms"]
    assert (rows["student"]["random_weights"], rows["student"]["quality"]) == (True, None)
    heading, *lines = (re.split("  +", line) for line in table(comparison).splitlines()[2:5])
    assert [(line[0], line[heading.index("calls")]) for line in lines] == [
        ("rise", "1"),
        ("student *", "1"),
    ]
    assert Image.open(files["plot"]).format == "PNG"


def red(picture):
    return picture[..., 0] > 130


def misspelt(picture):
    return picture.rad


def test_a_labeller_that_fails_costs_only_its_row(photos, tmp_path, capsys):
    bad, good = (f"{__name__}:{name}" for name in ("misspelt", "red"))
    line = ["bench", str(photos), "-q", "--only", "--labeller", bad]
    assert main([*line, "--labeller", good, "--json", str(tmp_path / "figures.json")]) == 3
    comparison, said = json.loads((tmp_path / "figures.json").read_text()), capsys.readouterr()
    assert (list(comparison["labellers"]), list(comparison["failed"])) == ([good], [bad])
    assert f"Not measured: {bad}" in said.out
    assert "AttributeError in test_bench.py, line" in said.err
    assert main(line) == 1


@pytest.mark.parametrize(
    ("option", "name", "words"),
    [
        ("plot", "plot.doc", "cannot draw .*plot.doc"),
        ("json", "taken/figures.json", "cannot write .*figures.json"),
        ("json", "taken", "will not overwrite"),
        ("truth", "truth", "give the pictures"),
    ],
)
def test_a_bad_option_is_refused_before_measuring(tmp_path, option, name, words):
    (tmp_path / "taken").write_text("the user's")
    own = {"own": Mock()}
    with pytest.raises(RiseError, match=words):
        rise_fast.bench(labellers=own, only=[], limit=1, **{option: tmp_path / name})
    assert not own["own"].called
    assert contents(tmp_path) == {"taken": b"the user's"}


def test_random_weights_do_all_of_a_recipes_work(monkeypatch, short_lessons):
    monkeypatch.setitem(checkpoint.SHAPES, "dinov2-base", Architecture(64, 1, 1, 64))
    monkeypatch.setitem(sam.SHAPES, "sam-vit-base", (16, 4, 1))
    only = ["refined", "refined+sam"]
    embed = Mock(wraps=sam.Sam.embed)
    monkeypatch.setattr(sam.Sam, "embed", lambda *given: embed(*given))
    rows = rise_fast.bench(only=only, limit=2, random_weights=True)["labellers"]
    assert all({"backbone", "vote", "refine"} <= rows[name]["stage_ms"].keys() for name in only)
    assert embed.call_count >= 4  # the warm-up, both pictures, and one for the latency


def test_a_random_sam_is_timed_on_an_empty_mask_too(monkeypatch):
    monkeypatch.setitem(sam.SHAPES, "sam-vit-base", (16, 4, 1))
    refiner = sam.SamRefiner("random:sam-vit-base", torch.device("cpu"))
    refiner.answer = Mock(wraps=refiner.answer)
    refiner([torch.zeros(9, 9, 3)], torch.zeros(1, 9, 9), False)
    assert refiner.answer.call_count == 1


def test_random_weights_take_the_shape_of_a_backbone_folder(tiny):
    options = {"only": ["refined"], "limit": 1, "random_weights": True}
    assert rise_fast.bench(backbone=tiny, **options)["labellers"]["refined"]["random_weights"]
    with pytest.warns(RiseWarning, match="need a backbone folder"), pytest.raises(RiseError):
        rise_fast.bench(backbone="someone/dino", **options)


def test_a_recipe_that_finds_no_object_is_not_timed(tiny, tmp_path):
    Image.new("RGB", (90, 60), "grey").save(tmp_path / "plain.png")
    with pytest.warns(RiseWarning):
        comparison = rise_fast.bench(
            tmp_path, labellers={"red": red}, only=["refined"], backbone=tiny
        )
    assert list(comparison["labellers"]) == ["red"]
    assert "no object" in comparison["failed"]["refined"]


@pytest.mark.skipif(FREE_THREADED, reason="its own allocator cannot be trimmed")
def test_peak_memory_leaves_out_what_an_earlier_labeller_freed(photos):
    kept = []

    def greedy(picture):
        blocks = [b"x" * (60_000 + index) for index in range(5000)]
        kept[:] = blocks[::100]  # so that the heap cannot simply shrink
        return red(picture)

    own = {"before": red, "greedy": greedy, "after": red}
    rows = rise_fast.bench(photos, labellers=own, only=[], limit=1)["labellers"]
    assert rows["after"]["peak_memory_gb"] < rows["before"]["peak_memory_gb"] + 0.1


def test_sam_without_its_weights_is_timed_and_marked(photos, truth, monkeypatch):
    load = sam._load

    def offline(name):
        if not name.startswith("random:"):
            raise WeightsError("offline")
        return load(name)

    monkeypatch.setattr(sam, "_load", offline)
    monkeypatch.setitem(sam.SHAPES, "sam-vit-base", (16, 4, 1))
    with pytest.warns(RiseWarning, match="random weights"):
        comparison = rise_fast.bench(
            photos, only=["sam-vit-base/box", "sam-vit-base/grid"], grid=2, limit=1, truth=truth
        )
    for row in comparison["labellers"].values():
        assert (row["quality"], set(row["stage_ms"])) == (None, {"encoder", "decoder"})
