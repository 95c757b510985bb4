import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from rise_fast import RiseError
from rise_fast.backbone import Backbone
from rise_fast.backbone.folding import IMAGENET_DEVIATION, IMAGENET_MEAN
from rise_fast.devices import choose_device, cuda_obstacle, fast_precisions
from tests.helpers import write_tiny_backbone

CPU = torch.device("cpu")
DEVICES = [CPU] + [torch.device("cuda", 0)] * (not cuda_obstacle())
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def pixels_for(backbone, count=1):
    side, generator = backbone.identity.side, torch.Generator().manual_seed(0)
    return (
        torch.randint(256, (count, side, side, 3), generator=generator).byte().to(backbone.device)
    )


@pytest.mark.parametrize(
    ("family", "config", "skipped"),
    [
        ("Dinov2", {"image_size": 476}, 1),
        ("Dinov2WithRegisters", {"image_size": 518, "patch_size": 14}, 5),
        ("ViT", {"image_size": 480, "intermediate_size": 48}, 1),
    ],
)
def test_matches_transformers(tmp_path, family, config, skipped):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    settings = getattr(transformers, f"{family}Config")(**SMALL, **config)
    theirs = getattr(transformers, f"{family}Model")(settings).eval().requires_grad_(False)
    for weight in theirs.parameters():
        weight += 0.1 * torch.randn_like(weight)
    theirs.save_pretrained(tmp_path)

    ours = Backbone(tmp_path, CPU, "fp32")
    pixels = pixels_for(ours)
    normalised = (pixels / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_DEVIATION)
    expected = theirs(normalised.permute(0, 3, 1, 2)).last_hidden_state[:, skipped:]
    torch.testing.assert_close(ours(pixels).flatten(1, 2), expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    ("device", "precision"),
    [(device, name) for device in DEVICES for name in fast_precisions(device)],
)
def test_every_precision_follows_fp32_call_after_call(tiny, device, precision):
    exact, fast = Backbone(tiny, CPU, "fp32"), Backbone(tiny, device, precision)
    for pixels in pixels_for(exact, 6).split(1):  # on a GPU the later calls replay a graph
        found = fast(pixels.to(device)).float().cpu()
        assert functional.cosine_similarity(found, exact(pixels), dim=-1).min() > 0.995


def test_the_fingerprint_follows_the_weights(tiny, tmp_path):
    folders = (
        tiny,
        shutil.copytree(tiny, tmp_path / "copy"),
        write_tiny_backbone(tmp_path / "other", 1),
    )
    original, copy, other = (Backbone(folder, CPU).identity.fingerprint for folder in folders)
    assert original == copy != other


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch])
def test_a_run_or_a_log_may_be_named_after_its_backbone(monkeypatch, tmp_path, tiny, make):
    monkeypatch.chdir(tmp_path)
    make(Path("dinov2-small"))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda _, name: str(tiny / name))
    assert Backbone("dinov2-small", CPU).identity.width == 64


def test_a_local_model_comes_before_the_hubs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    folder = write_tiny_backbone(Path("dinov2-small"))
    assert Backbone("dinov2-small", CPU).identity.width == 64
    (folder / "config.json").unlink()
    with pytest.raises(RiseError, match="has no config"):
        Backbone("dinov2-small", CPU)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the pickle was run",)


@pytest.mark.parametrize("fault", ["truncated", "missing", "pickle", "other model", "other depth"])
def test_a_bad_folder_is_named(tiny, tmp_path, fault):
    folder = shutil.copytree(tiny, tmp_path / "broken")
    weights, config = folder / "model.safetensors", folder / "config.json"
    if fault == "truncated":
        weights.write_bytes(weights.read_bytes()[:5000])
    elif fault in ("missing", "pickle"):
        weights.unlink()
    else:
        change = {"model_type": "bert"} if fault == "other model" else {"num_hidden_layers": 2}
        config.write_text(json.dumps(json.loads(config.read_text()) | change))
    if fault == "pickle":
        torch.save({"weight": Trap()}, folder / "pytorch_model.bin")
    with pytest.raises(RiseError, match="broken"):
        Backbone(folder, CPU)(torch.zeros(1, 476, 476, 3, dtype=torch.uint8))


def test_an_unusable_gpu_is_never_passed_over(monkeypatch):
    monkeypatch.setattr("rise_fast.devices.cuda_obstacle", lambda *_: "the driver is too old")
    monkeypatch.setattr("rise_fast.devices.has_nvidia_hardware", lambda: True)
    with pytest.raises(RiseError, match="the driver is too old"):
        choose_device("cuda")
    with pytest.warns(UserWarning, match="running on the CPU.*the driver is too old"):
        assert choose_device("auto") == CPU
