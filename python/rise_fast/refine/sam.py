"""Redraws masks with Segment Anything, prompted by a box around each part, as in RISE + SAM."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rise_fast import ops
from rise_fast.backbone.folding import IMAGENET_DEVIATION, IMAGENET_MEAN
from rise_fast.devices import FLOAT_FORMATS, float_format
from rise_fast.errors import RiseError, WeightsError, import_extra
from rise_fast.refine.sam_attention import SamAttention
from rise_fast.settings import RANDOM

SHAPES = {
    "sam-vit-base": (768, 12, 12),
    "sam-vit-large": (1024, 24, 16),
    "sam-vit-huge": (1280, 32, 16),
}

WORKING_SIDE = 512
MOST_PARTS, SMALLEST_PART = 8, 0.02  # of the largest; smaller parts stay as they are
LEAST_AGREEMENT = 0.6  # IoU with the part, below which SAM is taken to have chosen something else
IMAGES_AT_ONCE = 8


class Sam:
    """SAM on pictures of bytes. Prompts and answers are in fractions of the picture."""

    def __init__(self, name: str, device: torch.device, precision: str = "auto") -> None:
        self.device = device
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

    def answer(self, embedding: Tensor, picture: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor]:
        """Logit maps over the picture and SAM's own scores: one for each of (prompts, 4) boxes, or
        three for each of (prompts, 2) points."""
        rows, columns = self._filled(picture)
        places = (prompts.view(len(prompts), -1, 2) * prompts.new_tensor([columns, rows])).to(
            self.device
        )
        are_boxes = prompts.shape[1] == 4
        given = (
            {"input_boxes": places.flatten(1)[None]}
            if are_boxes
            else {"input_points": places[None]}
        )
        output = self._model(
            image_embeddings=embedding[None], multimask_output=not are_boxes, **given
        )
        logits = output.pred_masks[0].flatten(0, 1).float()
        scale = logits.shape[-1] / self._side
        covered = logits[:, : max(1, round(rows * scale)), : max(1, round(columns * scale))]
        return covered, output.iou_scores.flatten().float()

    def _filled(self, picture: Tensor) -> tuple[int, int]:
        scale = self._side / max(picture.shape[:2])
        return max(1, round(picture.shape[0] * scale)), max(1, round(picture.shape[1] * scale))


class SamRefiner(Sam):
    def __call__(self, pictures: Sequence[Tensor], maps: Tensor, align_corners: bool) -> Tensor:
        """Soft maps in which SAM has redrawn each part that it agrees with."""
        size = WORKING_SIDE, WORKING_SIDE
        redrawn = torch.stack([ops.upsample(soft, size, None, align_corners) for soft in maps])
        found = [
            (i, *parts)
            for i, mask in enumerate((redrawn > 0.5).cpu().numpy())
            if (parts := _parts(mask))
        ]
        if not found:
            return redrawn
        embeddings = self.embed([pictures[index] for index, _, _ in found])
        for (index, regions, boxes), embedding in zip(found, embeddings, strict=True):
            logits, _ = self.answer(embedding, pictures[index], boxes)
            answers = functional.interpolate(logits[None], size, mode="bilinear")[0].sigmoid()
            regions, marked = regions.to(self.device), answers > 0.5
            agreement = (marked & regions).sum((1, 2)) / (marked | regions).sum((1, 2))
            accepted = (agreement >= LEAST_AGREEMENT)[:, None, None]
            kept = redrawn[index] * ~(regions & accepted).any(0)
            redrawn[index] = torch.maximum(kept, torch.where(accepted, answers, 0).amax(0))
        return redrawn


def _parts(mask: np.ndarray) -> tuple[Tensor, Tensor] | None:
    """The largest connected parts, as masks and as boxes."""
    from scipy import ndimage

    numbered, count = ndimage.label(mask, np.ones((3, 3)))
    if not count:
        return None
    areas, spans = np.bincount(numbered.ravel())[1:], ndimage.find_objects(numbered)
    chosen = [i for i in np.argsort(-areas)[:MOST_PARTS] if areas[i] >= SMALLEST_PART * areas.max()]
    boxes = [[x.start, y.start, x.stop, y.stop] for y, x in (spans[i] for i in chosen)]
    regions = numbered == np.array(chosen)[:, None, None] + 1
    return torch.from_numpy(regions), torch.tensor(boxes) / len(mask)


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
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.SamModel.from_pretrained(name, output_loading_info=True)
    except Exception as error:  # the hub's client raises its transport's errors too
        raise WeightsError(
            f"cannot load the SAM model {name}: {str(error).splitlines()[0]}"
        ) from error
    if loading["missing_keys"]:
        raise RiseError(f"{name} is not a SAM model: it lacks {min(loading['missing_keys'])}")
    return model
