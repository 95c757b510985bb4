"""The prototype library, with all else that was fitted on a folder, and its file."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rise_fast.backbone import Identity
from rise_fast.errors import RiseError
from rise_fast.settings import StrPath
from rise_fast.storage import Format, digest

FORMAT = Format("library", 1)
HEAD_PREFIX = "head."


@dataclass(frozen=True, eq=False, repr=False)
class Library:
    foreground: Tensor
    """(count, width), at unit length."""
    background: Tensor
    backbone: Identity | None = None
    """None for bare prototypes, of which only the width can be checked."""
    settings: dict[str, Any] = field(default_factory=lambda: {"recipe": "rise"})
    head: dict[str, Tensor] = field(default_factory=dict)
    """The refined recipe's trained weights."""
    head_weight: float = 0.0
    """Their say against the vote's, from 0 to 1."""
    survey: dict[str, Any] = field(default_factory=dict)
    """What fitting saw, for the report: see docs/formats.md."""

    def __repr__(self) -> str:
        return (
            f"Library({len(self.foreground)} foreground and {len(self.background)} background "
            f"prototypes of width {self.width}, {self.settings})"
        )

    @property
    def width(self) -> int:
        return self.foreground.shape[1]

    @cached_property
    def digest(self) -> str:
        return digest(self._tensors(), [self.settings, self.head_weight])

    def to(self, device: torch.device | str) -> Self:
        return replace(
            self,
            foreground=self.foreground.to(device),
            background=self.background.to(device),
            head={name: weight.to(device) for name, weight in self.head.items()},
        )

    def check_backbone(self, other: Identity) -> None:
        if self.backbone and self.backbone.fingerprint != other.fingerprint:
            raise RiseError(
                f"the library was built with the backbone {self.backbone.name}, "
                f"and {other.name} has other weights"
            )
        if self.width != other.width:
            raise RiseError(
                f"the library has width {self.width}, but {other.name} has {other.width}"
            )

    def save(self, path: StrPath, sole_writer: bool = False) -> None:
        """Replaces an earlier library at `path`, and no other kind of file."""
        check_replaceable(Path(path))
        backbone = self.backbone and asdict(self.backbone)
        details: dict[str, Any] = {
            "backbone": backbone,
            "settings": self.settings,
            "survey": self.survey,
        }
        details["head_weight"] = self.head_weight
        FORMAT.save(Path(path), self._tensors(), details, sole_writer)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Reads our file, a run folder's, or a folder with the authors' fore.npy and back.npy."""
        path = Path(path)
        if (path / "library.safetensors").exists():
            path /= "library.safetensors"
        elif path.is_dir():
            return cls._from_arrays(path)
        tensors, details = FORMAT.load(path)
        return cls(
            tensors.pop("foreground"),
            tensors.pop("background"),
            details["backbone"] and Identity(**details["backbone"]),
            details["settings"],
            {name.removeprefix(HEAD_PREFIX): weight for name, weight in tensors.items()},
            details["head_weight"],
            details["survey"],
        )

    @classmethod
    def _from_arrays(cls, folder: Path) -> Self:
        foreground, background = (_read_rows(folder / name) for name in ("fore.npy", "back.npy"))
        if foreground.shape[1] != background.shape[1]:
            raise RiseError(f"fore.npy and back.npy in {folder} differ in width")
        return cls(foreground, background)

    def _tensors(self) -> dict[str, Tensor]:
        head = {HEAD_PREFIX + name: weight for name, weight in self.head.items()}
        return {"foreground": self.foreground, "background": self.background, **head}


def check_replaceable(path: Path) -> None:
    if path.exists():
        try:
            FORMAT.load(path)
        except RiseError as error:
            raise RiseError(f"will not overwrite {path}: {error}") from error


def _read_rows(path: Path) -> Tensor:
    try:
        rows = torch.from_numpy(np.load(path, allow_pickle=False).astype(np.float32))
    except (OSError, ValueError, EOFError, AttributeError) as error:
        raise RiseError(f"cannot read the prototypes in {path}: {error}") from error
    if rows.ndim != 2 or not rows.numel() or not rows.isfinite().all():
        raise RiseError(f"{path} must hold finite numbers of the shape (prototypes, width)")
    return torch.nn.functional.normalize(rows, dim=1)
