"""Our kernels beside their peers, per image of 1,156 patches of width 1,024."""

from importlib.util import find_spec

import numpy as np
import torch
from scipy import ndimage

from benchmarks import baselines
from benchmarks.common import DEVICE, ON_GPU, milliseconds, row, table
from rise_fast import ops
from rise_fast.ops import transformer
from tests import reference

WIDTH, K = 1024, 512
DTYPE = torch.float16 if ON_GPU else torch.float32


def scene_like(images: int) -> np.ndarray:
    """Smooth mixtures of a few directions, in place of a photograph's features."""
    random = np.random.default_rng(0)
    fields = ndimage.gaussian_filter(random.normal(size=(images, 34, 34, 12)), (0, 4, 4, 0))
    mixtures = np.exp(fields / fields.std()) @ random.normal(size=(images, 1, 12, WIDTH))
    return (reference.unit(mixtures) * 32 + random.normal(size=mixtures.shape)).astype(np.float32)


def mine() -> None:
    grids = scene_like(128 if ON_GPU else 8)
    features = torch.from_numpy(grids).to(DEVICE, DTYPE)
    expected = np.stack([reference.coarse_mask(grid) for grid in grids[:4]]).ravel()
    contenders = {
        f"ours, batch {len(grids)}": (lambda part: ops.mine(part).mask, features),
        "ours, batch 1": (lambda part: ops.mine(part).mask, features[:1]),
        "torch, subspace iteration": (lambda part: baselines.torch_mine(part)[0], features),
        "torch.linalg.eigh": (lambda part: baselines.torch_mine(part, exact=True)[0], features[:2]),
    }
    if find_spec("sklearn"):
        contenders["scikit-learn"] = (
            lambda part: torch.tensor(np.stack([*map(baselines.sklearn_mask, part)])),
            grids[:4],
        )
    table("mine", "ms an image", "patches as in float64")
    for name, (work, inputs) in contenders.items():
        found = work(inputs).cpu().numpy().ravel()[: len(expected)]
        spent = milliseconds(lambda work=work, inputs=inputs: work(inputs)) / len(inputs)
        row(name, spent, f"{(found == expected[: len(found)]).mean():.2%}")


def vote(size: int) -> None:
    images = (16 if size <= 4096 else 2) if ON_GPU else 1
    views = torch.randn(images, 6, 34, 34, WIDTH, device=DEVICE, dtype=DTYPE)
    library = torch.nn.functional.normalize(torch.randn(size, WIDTH, device=DEVICE), dim=1).to(
        DTYPE
    )
    contenders = {
        "ours": lambda: ops.vote(views, library.chunk(2), K),
        "torch, product and topk": lambda: baselines.torch_vote(views, library, K),
    }
    if find_spec("faiss"):
        queries, rows = views[0].float().cpu().numpy(), library.float().cpu().numpy()
        contenders["FAISS"] = lambda: torch.from_numpy(baselines.faiss_vote(queries, rows, K))[None]
    expected = baselines.torch_vote(views[:1].float(), library.float(), K)[0].cpu()
    table(f"vote, six views, {size:,} prototypes", "ms an image", "largest difference from fp32")
    for name, work in contenders.items():
        shares = work().cpu()
        row(name, milliseconds(work) / len(shares), f"{(shares[0] - expected).abs().max():.4f}")
    row("torch's product alone", milliseconds(lambda: views @ library.T) / images, "")


def attention() -> None:
    views = 96
    qkv = torch.randn(views, 1157, 3, WIDTH // 64, 64, device=DEVICE, dtype=DTYPE)
    contenders = {
        "ours": lambda: transformer.attention_to_fp8(qkv, 1),
        "cuDNN, then rounding": lambda: transformer.to_fp8(
            transformer.attention(qkv).flatten(0, 1), 1
        ),
    }
    table("attention to fp8, one block", "microseconds a view")
    for name, work in contenders.items():
        row(name, 1000 * milliseconds(work, 0.3) / views)


if __name__ == "__main__":
    mine()
    for prototypes in (4096, 65536) if ON_GPU else (4096,):
        vote(prototypes)
    if transformer.is_hopper(DEVICE):
        attention()
