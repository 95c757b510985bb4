"""Splits pictures in two: RISE's spectral cut, and the alternatives that the paper compares."""

import numpy as np
import torch
from torch import Tensor

from rise_fast import ops
from rise_fast.errors import import_extra


def border_of(grids: Tensor) -> Tensor:
    """(images, rows, columns, ...) to (images, border patches, ...)."""
    return torch.cat([grids[:, 0], grids[:, -1], grids[:, 1:-1, 0], grids[:, 1:-1, -1]], 1)


def split(features: Tensor, method: str, seed: int) -> Tensor:
    """(images, rows, columns) masks, true on the foreground."""
    if method == "spectral":
        return ops.mine(features).mask
    if method == "tokencut":
        return ops.token_cut(features)
    sides = [_scikit_learn(grid.float().cpu().numpy(), method, seed) for grid in features]
    masks = torch.from_numpy(np.stack(sides)).to(features.device)
    masks ^= (border_of(masks).float().mean(1) > 0.5)[:, None, None]
    return masks & ~masks.all((1, 2), keepdim=True)


def _scikit_learn(grid: np.ndarray, method: str, seed: int) -> np.ndarray:
    if not np.isfinite(grid).all():
        return np.zeros(grid.shape[:2], bool)
    cluster, mixture = (import_extra(f"sklearn.{name}", "paper") for name in ("cluster", "mixture"))
    model = {
        "kmeans": cluster.KMeans(2, random_state=seed),
        # A full covariance has more entries than an image has numbers to fit it on.
        "gmm": mixture.GaussianMixture(2, covariance_type="diag", random_state=seed),
        "hierarchical": cluster.AgglomerativeClustering(2),
    }[method]
    return model.fit_predict(grid.reshape(-1, grid.shape[-1])).reshape(grid.shape[:2]) == 1
