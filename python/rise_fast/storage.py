"""Files that appear whole or not at all, and safetensors files that carry a format version."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from rise_fast.errors import RiseError

if TYPE_CHECKING:
    from torch import Tensor


@contextmanager
def replacing(path: Path, sole_writer: bool = False, durable: bool = True) -> Iterator[BinaryIO]:
    """A hidden file that takes the place of `path` if the block succeeds.

    For a `sole_writer` its name is fixed, so that a rerun clears what a killed run left.
    """
    tag = checksum(os.fsencode(path.name)) if sole_writer else secrets.token_hex(8)
    partial = path.with_name(f".{tag}.part")
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise RiseError(f"cannot write {path}: {error.strerror or error}") from error


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def digest(tensors: Mapping[str, "Tensor"], details: Any) -> str:
    import torch

    state = hashlib.sha256(json.dumps(details, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        state.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        state.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return state.hexdigest()[:16]


@dataclass(frozen=True)
class Format:
    """A kind of stored file, and the version that this release writes."""

    name: str
    version: int

    @property
    def stamp(self) -> dict[str, str]:
        return {"format": f"rise-fast {self.name}", "version": str(self.version)}

    def check(self, path: Path, found: Any) -> None:
        if not isinstance(found, dict) or found.get("format") != self.stamp["format"]:
            raise RiseError(f"{path} is not a rise-fast {self.name}")
        if not str(found.get("version")).isdecimal():
            raise RiseError(f"{path} is damaged: it has no format version")
        if int(found["version"]) > self.version:
            raise RiseError(
                f"{path} is a version {found['version']} {self.name}, newer than this release "
                f"reads ({self.version}): upgrade rise-fast"
            )

    def save(
        self, path: Path, tensors: Mapping[str, "Tensor"], details: Any, sole_writer: bool = False
    ) -> None:
        from safetensors.torch import save

        stored = {
            name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()
        }
        metadata = {"details": json.dumps(details), "digest": digest(stored, details)}
        with replacing(path, sole_writer) as file:
            file.write(save(stored, self.stamp | metadata))

    def load(self, path: Path) -> tuple[dict[str, "Tensor"], Any]:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata()
                self.check(path, metadata)
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            details, recorded = json.loads(metadata["details"]), metadata["digest"]
        except OSError as error:
            raise RiseError(f"cannot read the {self.name} {path}: {error}") from error
        except (SafetensorError, ValueError, KeyError) as error:
            raise RiseError(f"{path} is damaged, or is no {self.name}: {error}") from error
        if digest(tensors, details) != recorded:
            raise RiseError(f"{path} is damaged: its contents do not match their checksum")
        return tensors, details
