"""The labellers that `bench` compares, each behind the same call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rise_fast import ops
from rise_fast.devices import choose_device
from rise_fast.engine import Engine
from rise_fast.errors import RiseError
from rise_fast.inputs.masks import FOREGROUND_ABOVE, as_mask, fitted_to
from rise_fast.labeler import Labeler
from rise_fast.library import Library
from rise_fast.recipes import RECIPES
from rise_fast.recipes.refined import MOST_EXAMPLES
from rise_fast.refine import sam
from rise_fast.settings import RANDOM, BenchSettings
from rise_fast.stopwatch import Stopwatch
from rise_fast.student import Student
from rise_fast.student.network import SINetV2
from rise_fast.student.weights import AUTHORS_ENCODER, AUTHORS_SIDE

type Pictures = Sequence[np.ndarray]

POINTS_AT_ONCE = 64
PLAUSIBLE_AREA = (0.005, 0.6)


@dataclass
class Contender:
    label: Callable[[Pictures], list[np.ndarray]]
    """RGB bytes to boolean masks."""
    clock: Stopwatch = field(default_factory=Stopwatch)
    trained: bool = True
    precision: str = ""


type Maker = Callable[[bool], Contender]  # its argument asks for random weights


def built_in(settings: BenchSettings, pictures: Pictures) -> dict[str, Maker]:
    libraries: dict[tuple[str, bool], Library] = {}

    def recipe(name: str, with_sam: bool, random: bool) -> Contender:
        backbone = str(settings.backbone or RECIPES[name].defaults["backbone"])
        options: dict[str, Any] = {"recipe": name, "device": settings.device, "cache_gb": 0}
        options["backbone"] = _weights(backbone, random)
        options["sam"] = _weights("sam-vit-base", random) if with_sam else None
        options["coarse_masks"] = _brighter_part if random else None
        labeler = Labeler(library=libraries.get((name, random)), **options)
        if (name, random) not in libraries:
            examples = pictures[:MOST_EXAMPLES] if random else pictures
            libraries[name, random] = labeler.fit(examples).library
        if not len(labeler.library.foreground):
            raise RiseError("it finds no object in these pictures, and so would skip its work")
        return _from_engine(labeler, not random, labeler.backbone.precision)

    makers: dict[str, Maker] = {}
    for name in ("refined", "rise"):
        makers |= {name: partial(recipe, name, False), f"{name}+sam": partial(recipe, name, True)}
    makers["student"] = partial(_student, settings)
    for name in sam.SHAPES:
        for prompt in ("box", "grid"):
            makers[f"{name}/{prompt}"] = partial(_sam_alone, settings, name, prompt)
    return makers


def _brighter_part(picture: Image.Image) -> np.ndarray:
    """An object that random weights can learn. Without one, a recipe and SAM have less to do."""
    grey = np.asarray(picture.convert("L"))
    return grey > grey.mean()


def from_function(function: Callable[[np.ndarray], Any]) -> Maker:
    def label(pictures: Pictures) -> list[np.ndarray]:
        masks = ((as_mask(function(picture)), picture.shape[:2]) for picture in pictures)
        return [
            fitted_to(mask, size, "a labeller's mask") > FOREGROUND_ABOVE for mask, size in masks
        ]

    return lambda _: Contender(label)


def _from_engine(engine: Engine, trained: bool, precision: str) -> Contender:
    def label(pictures: Pictures) -> list[np.ndarray]:
        return [result.mask for result in engine.stream(pictures)]

    return Contender(label, engine.clock, trained, precision)


def _student(settings: BenchSettings, _: bool) -> Contender:
    model = settings.student or (SINetV2(AUTHORS_ENCODER, pretrained=False), AUTHORS_SIDE)
    student = Student(model, device=settings.device)
    return _from_engine(student, settings.student is not None, _name_of(student.dtype))


def _weights(name: str, random: bool) -> str:
    return RANDOM + name if random else name


def _name_of(dtype: torch.dtype) -> str:
    return {torch.bfloat16: "bf16", torch.float16: "fp16"}.get(dtype, "fp32")


def _sam_alone(settings: BenchSettings, name: str, prompt: str, random: bool) -> Contender:
    """No label may come from the truth, so the box is the picture's middle."""
    model, clock = sam.Sam(_weights(name, random), choose_device(settings.device)), Stopwatch()
    steps = (torch.arange(settings.grid) + 0.5) / settings.grid
    grid = torch.cartesian_prod(steps, steps)[:, None].split(POINTS_AT_ONCE)
    middle = torch.tensor([[0.2, 0.2, 0.8, 0.8]])
    prompts = [{"points": part} for part in grid] if prompt == "grid" else [{"boxes": middle}]

    def best_answer(embedding: Tensor, picture: Tensor) -> Tensor:
        """The mask of plausible size that SAM itself rates highest."""
        best = []
        for given in prompts:
            logits, scores = model.answer(embedding, picture, **given)
            area = (logits > 0).float().mean((1, 2))
            scores = scores - 10 * ((area < PLAUSIBLE_AREA[0]) | (area > PLAUSIBLE_AREA[1]))
            best.append((float(scores.max()), logits[scores.argmax()].clone()))
        return max(best, key=lambda answer: answer[0])[1]

    @torch.no_grad()
    def label(pictures: Pictures) -> list[np.ndarray]:
        tensors = [torch.from_numpy(picture).to(model.device) for picture in pictures]
        with clock.stage("encoder", model.device):
            embeddings = model.embed(tensors)
        with clock.stage("decoder", model.device):
            answers = list(map(best_answer, embeddings, tensors))
        sizes = (picture.shape[:2] for picture in pictures)
        return [ops.upsample(*pair, 0.0).cpu().numpy() for pair in zip(answers, sizes, strict=True)]

    return Contender(label, clock, not random, _name_of(model.dtype))
