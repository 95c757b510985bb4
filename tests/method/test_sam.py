import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from transformers.models.sam.modeling_sam import SamVisionAttention, SamVisionConfig

from rise_fast import Labeler, RiseError
from rise_fast.refine.sam import Sam, SamRefiner
from rise_fast.refine.sam_attention import SamAttention
from rise_fast.refine.sam_prompts import parts_of
from tests.helpers import blob, iou


def test_sam_sharpens_a_mask(quick, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sam-vit-base").mkdir()  # as a run folder may be named
    picture, truth = blob(0, (400, 240))
    plain = Labeler(**quick).fit(picture)
    (sharp,) = Labeler(library=plain.library, sam="sam-vit-base").predict(picture)
    assert iou(sharp.mask, truth) > max(0.97, iou(plain.predict(picture)[0].mask, truth))


@pytest.mark.parametrize("side", [6, 16])
@pytest.mark.parametrize("device", ["cpu"] + ["cuda"] * torch.cuda.is_available())
def test_attention_matches_transformers(side, device):
    torch.manual_seed(0)
    config = SamVisionConfig(hidden_size=32, num_attention_heads=2)
    original = SamVisionAttention(config, window_size=side).to(device)
    for table in (original.rel_pos_h, original.rel_pos_w):
        torch.nn.init.normal_(table)
    tokens = torch.randn(3, side, side, 32, device=device)
    found = SamAttention(original).to(device)(tokens)[0]
    torch.testing.assert_close(found, original(tokens)[0], atol=1e-4, rtol=0)


def test_a_part_is_kept_where_sam_contradicts_it(monkeypatch):
    maps, answers = torch.zeros(1, 512, 512), -torch.ones(2, 512, 512)
    maps[0, 50:200, 50:200] = maps[0, 300:400, 300:400] = 1
    answers[0, 60:200, 50:200] = answers[1, 310:330, 310:330] = 1
    monkeypatch.setattr(Sam, "embed", lambda _, pictures: pictures)
    monkeypatch.setattr(Sam, "answer", lambda *_: (answers, None))
    refiner = SamRefiner.__new__(SamRefiner)
    refiner.name, refiner.device = "a stand-in", torch.device("cpu")

    expected = (answers[0] > 0).numpy()
    expected[300:400, 300:400] = True
    assert np.array_equal(refiner([torch.zeros(9, 9, 3)], maps, False)[0] > 0.5, expected)


@given(arrays(bool, (8, 8)), st.sampled_from([1, 20]))
def test_prompts_lie_on_their_parts(cells, scale):
    mask = np.kron(cells, np.ones((scale, scale), bool))
    parts = parts_of(mask)
    assert (parts is None) == (not mask.any())
    for region, box, points in zip(*parts or (), strict=True):
        columns, rows = (points * len(mask)).long().T
        assert region[rows, columns].all()
        assert len(points.unique(dim=0)) == min(len(points), region.sum())
        left, top, right, bottom = (box * len(mask)).round().long()
        assert region[top:bottom, left:right].sum() == region.sum()


def test_a_folder_that_is_no_sam_is_refused(tiny):
    with pytest.raises(RiseError, match="SAM model"):
        Sam(str(tiny), torch.device("cpu"))
