"""The whole job without our kernels.

    python -m benchmarks.baselines published|torch IMAGES OUT BACKBONE

`published` is the procedure written plainly: fp32, one image at a time, nine backbone passes,
scikit-learn and FAISS. `torch` is the best we can do in plain batched torch. It prints the
seconds that it took, imports left out.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from benchmarks.common import DEVICE, ON_GPU, wall_seconds
from rise_fast.backbone import network
from rise_fast.backbone.checkpoint import Checkpoint
from rise_fast.concurrency import map_ahead
from rise_fast.devices import float_format
from rise_fast.recipes.clustering import border_of
from rise_fast.recipes.selection import cut_for
from tests import reference

GRID = 34
SUBSPACE, ITERATIONS = 8, 12


def plain_backbone(name: str, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Our network's layers, on torch's own products and attention."""
    network.product = functional.linear
    network.attention = lambda qkv: (
        functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        .transpose(1, 2)
        .flatten(2)
    )
    return Checkpoint(name).network(DEVICE).to(dtype)


def load(path: Path) -> tuple[np.ndarray, tuple[int, int]]:
    image = Image.open(path).convert("RGB")
    return np.array(image.resize((476, 476), Image.Resampling.BILINEAR)), image.size[::-1]


def upsampled_mask(shares: Tensor, size: tuple[int, int]) -> np.ndarray:
    large = functional.interpolate(
        shares[None, None].float(), size, mode="bilinear", align_corners=True
    )
    return ((large[0, 0] > 0.5).byte() * 255).cpu().numpy()


def sklearn_mask(grid: np.ndarray) -> np.ndarray:
    from sklearn.cluster import SpectralClustering

    rows = reference.unit(grid).astype(np.float32).reshape(GRID * GRID, -1)
    labels = SpectralClustering(2, affinity="precomputed", random_state=0).fit_predict(
        (rows @ rows.T).clip(0)
    )
    return reference.with_border_prior(labels.reshape(GRID, GRID) == 1)


def faiss_vote(views: np.ndarray, library: np.ndarray, k: int) -> np.ndarray:
    import faiss

    queries = views.reshape(-1, views.shape[-1])
    if faiss.get_num_gpus():
        _, nearest = faiss.knn_gpu(
            faiss.StandardGpuResources(), queries, library, k, metric=faiss.METRIC_INNER_PRODUCT
        )
    else:
        _, nearest = faiss.knn(queries, library, k, faiss.METRIC_INNER_PRODUCT)
    return reference.turn_back((nearest < len(library) // 2).mean(1).reshape(views.shape[:3]))


def torch_mine(features: Tensor, exact: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Masks, similarities and (images, 2, width) prototypes, by `eigh` or subspace iteration."""
    raw = features.flatten(1, 2)
    unit = functional.normalize(raw, dim=-1)
    weights = (unit @ unit.mT).clamp_min_(0)
    weights.diagonal(dim1=1, dim2=2).zero_()
    scale = weights.sum(2, keepdim=True, dtype=torch.float32).rsqrt()
    if exact:
        vector = torch.linalg.eigh(weights * scale * scale.mT)[1][..., -2:-1]
    else:
        vector = _subspace_iteration(weights, scale)
    values = (vector * scale)[..., 0]

    ordered = values.sort().values
    sums, sizes = (
        (ordered - ordered.mean(1, True)).cumsum(1)[:, :-1],
        torch.arange(1, GRID * GRID, device=DEVICE),
    )
    masks = values > ordered.gather(1, (sums**2 / (sizes * sizes.flip(0))).argmax(1, True))
    masks ^= border_of(masks.view(-1, GRID, GRID)).float().mean(1, True) > 0.5
    sides = torch.stack([masks, ~masks], 1)
    means = functional.normalize((sides / GRID**2).to(raw.dtype) @ raw, dim=-1)
    picks = (means.flip(1) @ unit.mT).masked_fill(~sides, -2).topk(GRID).indices[..., -1:]
    return (
        masks,
        (means[:, 0] * means[:, 1]).sum(1),
        unit.gather(1, picks.expand(-1, -1, unit.shape[2])),
    )


def _subspace_iteration(weights: Tensor, scale: Tensor) -> Tensor:
    first = functional.normalize(1 / scale, dim=1)

    def step(basis: Tensor) -> Tensor:
        moved = (weights @ (basis * scale).to(weights.dtype)) * scale
        return moved - first * (first.mT @ moved)

    basis = torch.randn(*scale.shape[:2], SUBSPACE, device=DEVICE)
    for iteration in range(ITERATIONS):
        basis = functional.normalize(step(basis), dim=1)
        if iteration % 2:  # by Cholesky, because a batched QR is slow on a GPU
            factor = torch.linalg.cholesky_ex(
                basis.mT @ basis + 1e-6 * torch.eye(SUBSPACE, device=DEVICE)
            )[0]
            basis = torch.linalg.solve_triangular(factor.mT, basis, upper=True, left=False)
    return basis @ torch.linalg.eigh(basis.mT @ step(basis))[1][..., -1:]


def torch_vote(views: Tensor, library: Tensor, k: int) -> Tensor:
    """The library's first half is the foreground."""
    nearest = (views @ library.T).topk(k, sorted=False).indices
    shares = (nearest < len(library) // 2).sum(-1) / k
    turned = [shares[:, turn].rot90(-turn, (1, 2)) for turn in range(4)]
    return sum([*turned, shares[:, 4].flip(2), shares[:, 5].flip(1)]) / 6


def filtered(similarities: np.ndarray, prototypes: np.ndarray) -> tuple[np.ndarray, int]:
    kept = prototypes[similarities <= max(cut_for(similarities, "peak"), similarities.min())]
    return np.concatenate(kept.swapaxes(0, 1)).astype(np.float32), min(max(len(kept) // 4, 1), 512)


def published(paths: list[Path], out: Path, name: str) -> None:
    backbone = plain_backbone(name, torch.float32)

    def features(pixels: np.ndarray) -> np.ndarray:
        return backbone(torch.from_numpy(pixels.copy())[None].to(DEVICE))[0].cpu().numpy()

    masks = [sklearn_mask(features(load(path)[0])) for path in paths]
    # The authors' second script embeds each image once for the histogram and once more to pick.
    for _ in range(2):
        picks = [
            reference.pick(features(load(path)[0]), mask, "boundary")
            for path, mask in zip(paths, masks, strict=True)
        ]
    library, k = filtered(
        np.array([pick[0] for pick in picks]), np.array([pick[1:] for pick in picks])
    )
    for path in paths:
        pixels, size = load(path)
        views = np.stack([features(turn(pixels)) for turn, _ in reference.VIEWS[:6]])
        if ON_GPU:  # faiss-gpu does the same exact search, and is seldom installed
            on_gpu = (torch.from_numpy(array).to(DEVICE) for array in (views[None], library))
            shares = torch_vote(*on_gpu, k)[0]
        else:
            shares = torch.from_numpy(faiss_vote(views, library, k))
        mask = upsampled_mask(shares, size)
        Image.fromarray(mask).save(out / f"{path.stem}.png")


def batched_torch(paths: list[Path], out: Path, name: str) -> None:
    backbone, size = plain_backbone(name, float_format("auto", DEVICE)), 8 if ON_GPU else 1
    if ON_GPU and len(paths) > 1000:
        for block in backbone.blocks:
            block.compile()
    groups = list(batched(paths, size))

    def read(group: tuple[Path, ...]) -> tuple[Tensor, tuple[tuple[int, int], ...]]:
        pixels, sizes = zip(*map(load, group), strict=True)
        return torch.from_numpy(np.stack(pixels)), sizes

    dtype = torch.float16 if ON_GPU else torch.float32
    upright = [backbone(pixels.to(DEVICE)).to(dtype) for pixels, _ in map_ahead(read, groups)]
    _, similarities, prototypes = (
        torch.cat(parts).float().cpu().numpy()
        for parts in zip(*map(torch_mine, upright), strict=True)
    )
    rows, k = filtered(similarities, prototypes)
    library = torch.from_numpy(rows).to(DEVICE, dtype)

    def masks() -> Iterator[np.ndarray]:
        for (pixels, sizes), first in zip(map_ahead(read, groups), upright, strict=True):
            pixels = pixels.to(DEVICE)
            others = [
                *(pixels.rot90(turn, (1, 2)) for turn in (1, 2, 3)),
                pixels.flip(2),
                pixels.flip(1),
            ]
            views = torch.stack([first, *backbone(torch.cat(others)).to(dtype).chunk(5)], 1)
            yield from map(upsampled_mask, torch_vote(views, library, k), sizes)

    def save(pair: tuple[Path, np.ndarray]) -> None:
        Image.fromarray(pair[1]).save(out / f"{pair[0].stem}.png", compress_level=1)

    list(map_ahead(save, zip(paths, masks(), strict=True)))


if __name__ == "__main__":
    kind, images, folder, backbone_name = sys.argv[1:]
    Path(folder).mkdir(parents=True)
    job = {"published": published, "torch": batched_torch}[kind]
    print(wall_seconds(lambda: job(sorted(Path(images).iterdir()), Path(folder), backbone_name)))
