"""Finds a DINO checkpoint, on the hub or in a folder, and builds our network from it."""

import json
import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from rise_fast.backbone.folding import fold
from rise_fast.backbone.network import Architecture, VisionTransformer
from rise_fast.errors import RiseError
from rise_fast.hub import fetching
from rise_fast.settings import RANDOM
from rise_fast.storage import digest

SHAPES = {
    "dinov2-small": Architecture(384, 12, 6, 1536),
    "dinov2-base": Architecture(768, 12, 12, 3072),
    "dinov2-large": Architecture(1024, 24, 16, 4096),
}
SHORT_NAMES = r"(dinov2|dinov2-with-registers)-(small|base|large)|dino-vit[sb]16"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
NOMINAL_SIDE = 476  # rounded to whole patches: 476 for patches of 14, 480 for 16


@dataclass(frozen=True)
class Identity:
    """What a library must know of its backbone."""

    name: str
    fingerprint: str
    """Of the weights, so that a copy under another name still matches."""
    width: int
    grid: int
    side: int


class Checkpoint:
    def __init__(self, name: str) -> None:
        self._weights: Mapping[str, Tensor] | None = None
        if name.startswith(RANDOM):
            self.shape, fingerprint = _shape_offline(name.removeprefix(RANDOM)), name
        else:
            name = str(Path(name).resolve()) if _is_folder(name) else name
            self.shape = _read_shape(name)
            self._weights = read_weights(_locate(name, WEIGHT_FILES))
            # The vectors tell checkpoints apart, and in fp16 they survive a change of format.
            vectors = {key: item.half() for key, item in self._weights.items() if item.ndim == 1}
            fingerprint = digest(vectors, self.shape.registers)
        grid = round(NOMINAL_SIDE / self.shape.patch)
        self.identity = Identity(name, fingerprint, self.shape.width, grid, grid * self.shape.patch)

    def network(self, device: torch.device | str = "cpu") -> VisionTransformer:
        """In fp32."""
        if self._weights is None:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                network = VisionTransformer(self.shape, self.identity.grid)
            return network.to(device).requires_grad_(False)
        with torch.device("meta"):
            network = VisionTransformer(self.shape, self.identity.grid)
        try:
            state = fold(self._weights, self.shape, network.grid, device)
            network.load_state_dict(state, assign=True)
        except torch.OutOfMemoryError:
            raise
        except (KeyError, RuntimeError) as error:
            raise RiseError(
                f"the weights of {self.identity.name} do not fit its config.json: {error}"
            ) from error
        return network.requires_grad_(False)


def read_weights(path: Path) -> dict[str, Tensor]:
    """Safetensors, or a torch file that holds nothing but tensors."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError:
        raise RiseError(f"{path} is damaged, or holds more than tensors; it was not run") from None
    except (OSError, SafetensorError, RuntimeError, EOFError, TypeError, ValueError) as error:
        raise RiseError(f"cannot read the weights in {path}: {error}") from error


def is_short_name(name: str) -> bool:
    """A run folder or a log may be named after its backbone, and does not stand in for it."""
    holds_model = any(Path(name, file).is_file() for file in ("config.json", *WEIGHT_FILES))
    return bool(re.fullmatch(SHORT_NAMES, name)) and not holds_model


def _is_folder(name: str) -> bool:
    return Path(name).is_dir() and not is_short_name(name)


def _locate(name: str, candidates: tuple[str, ...]) -> Path:
    if _is_folder(name):
        for candidate in candidates:
            if Path(name, candidate).is_file():
                return Path(name, candidate)
        raise RiseError(f"the backbone folder {name} has no {candidates[0]}")

    import huggingface_hub as hub

    repository = name if "/" in name else f"facebook/{name}"
    with fetching(f"the backbone {name} is not a folder, and fetching {repository} failed"):
        for candidate in candidates:
            if isinstance(cached := hub.try_to_load_from_cache(repository, candidate), str):
                return Path(cached)
        for candidate in candidates[:-1]:
            try:
                return Path(hub.hf_hub_download(repository, candidate))
            except hub.errors.EntryNotFoundError:
                continue
        return Path(hub.hf_hub_download(repository, candidates[-1]))


def _shape_offline(name: str) -> Architecture:
    if _is_folder(name):
        return _read_shape(name)
    if shape := SHAPES.get(name.removeprefix("facebook/")):
        return shape
    raise RiseError(f"random weights need a backbone folder or {', '.join(SHAPES)}, not {name}")


def _read_shape(name: str) -> Architecture:
    path = _locate(name, ("config.json",))
    try:
        config = json.loads(path.read_bytes())
        kind, width = config["model_type"], config.get("hidden_size")
        if kind not in ("dinov2", "dinov2_with_registers", "vit") or config.get("use_swiglu_ffn"):
            raise RiseError(f"{path} describes a {kind}, not DINO or DINOv2 small, base or large")
        return Architecture(
            width=width,
            depth=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            hidden=config["intermediate_size"]
            if kind == "vit"
            else int(config["mlp_ratio"] * width),
            patch=config["patch_size"],
            registers=config.get("num_register_tokens", 0),
            norm_eps=config["layer_norm_eps"],
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RiseError(f"cannot read the backbone's settings in {path}: {error!r}") from error
