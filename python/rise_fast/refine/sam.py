"""Redraws masks with Segment Anything.

The paper's RISE + SAM prompts with a box around each part. From a box alone SAM must find the
camouflaged object anew, so it is also given points in the part, and the soft map.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rise_fast import ops
from rise_fast.backbone.folding import IMAGENET_DEVIATION, IMAGENET_MEAN
from rise_fast.devices import FLOAT_FORMATS, float_format
from rise_fast.errors import RiseError, import_extra
from rise_fast.hub import fetching
from rise_fast.refine.sam_attention import SamAttention
from rise_fast.refine.sam_prompts import parts_of
from rise_fast.settings import RANDOM

SHAPES = {
    "sam-vit-base": (768, 12, 12),
    "sam-vit-large": (1024, 24, 16),
    "sam-vit-huge": (1280, 32, 16),
}

WORKING_SIDE = 512
MAP_STRIDE = 4  # of the maps that SAM takes and gives
SURE_LOGIT = 4  # with more, SAM keeps too close to the soft map
LEAST_AGREEMENT = 0.3  # IoU with the part, below which SAM is taken to have chosen something else
IMAGES_AT_ONCE = 8


class Sam:
    """SAM on pictures of bytes. Prompts and answers are in fractions of the picture."""

    def __init__(self, name: str, device: torch.device, precision: str = "auto") -> None:
        self.name, self.device = name, device
        self.dtype = float_format(precision if precision in FLOAT_FORMATS else "auto", device)
        model = _load(name)
        for layer in model.vision_encoder.layers:
            layer.attn = SamAttention(layer.attn)
        self._model = model.to(device, self.dtype).eval()
        self._side: int = self._model.config.vision_config.image_size
        self._mean, self._deviation = (
            255 * torch.tensor(values, device=device)[:, None, None]
            for values in (IMAGENET_MEAN, IMAGENET_DEVIATION)
        )

    def embed(self, pictures: Sequence[Tensor]) -> Tensor:
        """Each picture fills the top left of a square, and keeps its proportions."""
        squares = torch.zeros(len(pictures), 3, self._side, self._side, device=self.device)
        for picture, square in zip(pictures, squares, strict=True):
            rows, columns = self._filled(picture)
            planes = picture.to(self.device).permute(2, 0, 1)[None].float()
            resized = functional.interpolate(
                planes, (rows, columns), mode="bilinear", antialias=True
            )
            square[:, :rows, :columns] = (resized[0] - self._mean) / self._deviation
        parts = squares.to(self.dtype).split(IMAGES_AT_ONCE if squares.is_cuda else 1)
        return torch.cat([self._model.get_image_embeddings(part) for part in parts])

    def answer(
        self,
        embedding: Tensor,
        picture: Tensor,
        boxes: Tensor | None = None,
        points: Tensor | None = None,
        soft: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Logit maps over the picture, and SAM's own scores.

        A prompt is one of (prompts, 4) boxes, one of (prompts, count, 2) sets of points, or one of
        each. Without a box it gets three answers. A `soft` map guides all the prompts.
        """
        rows, columns = self._filled(picture)
        covered = max(1, round(rows / MAP_STRIDE)), max(1, round(columns / MAP_STRIDE))
        scale, given = torch.tensor([columns, rows]), {}
        if boxes is not None:
            given["input_boxes"] = (boxes * scale.repeat(2))[None].to(self.device)
        if points is not None:
            given["input_points"] = (points * scale)[None].to(self.device)
        if soft is not None:
            side = self._side // MAP_STRIDE
            small = functional.adaptive_avg_pool2d(soft[None, None], covered)
            square = functional.pad(small, (0, side - covered[1], 0, side - covered[0]))
            given["input_masks"] = (SURE_LOGIT * (2 * square - 1)).to(self.dtype)
        output = self._model(
            image_embeddings=embedding[None], multimask_output=boxes is None, **given
        )
        logits = output.pred_masks[0].flatten(0, 1)[:, : covered[0], : covered[1]]
        return logits.float(), output.iou_scores.flatten().float()

    def _filled(self, picture: Tensor) -> tuple[int, int]:
        scale = self._side / max(picture.shape[:2])
        return max(1, round(picture.shape[0] * scale)), max(1, round(picture.shape[1] * scale))


class SamRefiner(Sam):
    def __call__(self, pictures: Sequence[Tensor], maps: Tensor, align_corners: bool) -> Tensor:
        """Soft maps in which SAM has redrawn each part that it agrees with."""
        size = WORKING_SIDE, WORKING_SIDE
        redrawn = torch.stack([ops.upsample(soft, size, None, align_corners) for soft in maps])
        masks = (redrawn > 0.5).cpu().numpy()
        if self.name.startswith(RANDOM):  # it is being timed, so no mask may be empty
            masks[:, 0, 0] = True
        found = {index: parts for index, parts in enumerate(map(parts_of, masks)) if parts}
        if not found:
            return redrawn
        embeddings = self.embed([pictures[index] for index in found])
        for (index, parts), embedding in zip(found.items(), embeddings, strict=True):
            soft = redrawn[index]
            logits, _ = self.answer(embedding, pictures[index], parts.boxes, parts.points, soft)
            answers = functional.interpolate(logits[None], size, mode="bilinear")[0].sigmoid()
            regions, marked = parts.regions.to(self.device), answers > 0.5
            agreement = (marked & regions).sum((1, 2)) / (marked | regions).sum((1, 2))
            accepted = (agreement >= LEAST_AGREEMENT)[:, None, None]
            kept = soft * ~(regions & accepted).any(0)
            redrawn[index] = torch.maximum(kept, torch.where(accepted, answers, 0).amax(0))
        return redrawn


def _load(name: str) -> Any:
    transformers = import_extra("transformers", "sam")
    if name.startswith(RANDOM) and name.removeprefix(RANDOM) in SHAPES:
        width, depth, heads = SHAPES[name.removeprefix(RANDOM)]
        vision = {
            "hidden_size": width,
            "num_hidden_layers": depth,
            "num_attention_heads": heads,
            "global_attn_indexes": list(range(depth // 4 - 1, depth, depth // 4)),
        }
        return transformers.SamModel(transformers.SamConfig(vision_config=vision))
    if name in SHAPES and not Path(name, "config.json").is_file():
        name = f"facebook/{name}"
    transformers.logging.disable_progress_bar()
    with fetching(f"cannot load the SAM model {name}"):
        model, loading = transformers.SamModel.from_pretrained(name, output_loading_info=True)
    if loading["missing_keys"]:
        raise RiseError(f"{name} is not a SAM model: it lacks {min(loading['missing_keys'])}")
    return model
