"""A student's file: ours, or a checkpoint of SINet-V2's authors."""

import re
from pathlib import Path

from torch import Tensor

from rise_fast.backbone.checkpoint import read_weights
from rise_fast.errors import RiseError
from rise_fast.storage import Format
from rise_fast.student.network import SINetV2

FORMAT = Format("student", 1)
FILE_NAME = "model.safetensors"
AUTHORS_ENCODER, AUTHORS_SIDE = "res2net50d", 352

_AUTHORS_NAMES = {
    r"^module\.": "",
    r"^resnet\.": "encoder.",
    **{rf"^rfb{index + 2}_1\.": f"textures.{index}." for index in range(3)},
    r"\.branch(\d)\.": r".branches.\1.",
    r"\.conv_cat\.": ".merge.",
    r"\.conv_res\.": ".shortcut.",
    **{rf"^NCD\.conv_upsample{index + 1}\.": f"decoder.lifts.{index}." for index in range(5)},
    r"^NCD\.conv_concat2\.": "decoder.middle.",
    r"^NCD\.conv_concat3\.": "decoder.fine.",
    r"^NCD\.conv4\.": "decoder.last.",
    r"^NCD\.conv5\.": "decoder.score.",
    **{rf"^RS{5 - index}\.": f"stages.{index}." for index in range(3)},
    **{rf"\.{name}_gra\.": f".{index}." for index, name in enumerate(("weak", "medium", "strong"))},
    r"^(stages\.\d\.\d)\.conv\.0\.": r"\1.mix.",
}


def save_student(network: SINetV2, side: int, path: Path) -> None:
    details = {"encoder": network.encoder_name, "side": side}
    FORMAT.save(path, network.state_dict(), details, sole_writer=True)


def load_student(path: Path) -> tuple[SINetV2, int]:
    """The network, and the side of the pictures that it takes. `path` may be a training folder."""
    path = path / FILE_NAME if path.is_dir() else path
    if path.suffix.lower() == ".onnx":
        raise RiseError(f"{path} is an export, for other runtimes. Give the student's own folder")
    if path.suffix == ".safetensors":
        weights, details = FORMAT.load(path)
    else:
        weights = _renamed(read_weights(path))
        details = {"encoder": AUTHORS_ENCODER, "side": AUTHORS_SIDE}
    network = SINetV2(details["encoder"], pretrained=False)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise RiseError(f"{path} is not a SINet-V2: {str(error)[:300]}") from error
    return network.eval().requires_grad_(False), details["side"]


def _renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, weight in weights.items():
        for pattern, replacement in _AUTHORS_NAMES.items():
            name = re.sub(pattern, replacement, str(name))
        if not name.startswith("encoder.fc."):  # ImageNet's classifier, never used
            renamed[name] = weight
    return renamed
