"""The vote, by our exact kernel or by FAISS's approximate search."""

from collections.abc import Callable
from math import isqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rise_fast import ops
from rise_fast.errors import RiseError, import_extra
from rise_fast.library import Library
from rise_fast.ops.voting import turned_back

type Voter = Callable[[Tensor, Library, int], Tensor]

LOOKED_AT_PER_NEIGHBOUR = 8
LARGEST_GPU_K = 2048  # FAISS's limit, on lists probed too


def make_voter(search: str) -> Voter:
    return FaissVoter() if search == "faiss" else ops.vote


class FaissVoter:
    """An inverted-file index: each patch meets only the prototypes in the cells nearest to it."""

    def __init__(self) -> None:
        self._faiss = import_extra("faiss", "faiss")
        self._built: tuple[Library, int, Any] | None = None

    def __call__(self, view_features: Tensor, library: Library, k: int) -> Tensor:
        size = len(library.foreground) + len(library.background)
        if k > size:
            raise RiseError(f"top_k is {k}, but the library has only {size} prototypes")
        if not self._built or self._built[0] is not library or self._built[1] != k:
            self._built = library, k, self._index(library, k)
        shares = []
        for views in view_features:
            queries = views.flatten(0, 2).float().cpu().numpy()
            _, neighbours = self._built[2].search(queries, k)
            found = neighbours >= 0
            votes = (found & (neighbours < len(library.foreground))).sum(1)
            share = np.where(np.isfinite(queries).all(1), votes / found.sum(1).clip(1), np.nan)
            shares.append(torch.from_numpy(share).float().view(views.shape[:3]))
        return turned_back(torch.stack(shares)).mean(1).to(view_features.device)

    def _index(self, library: Library, k: int) -> Any:
        faiss = self._faiss
        prototypes = torch.cat([library.foreground, library.background]).float().cpu().numpy()
        cells = max(1, min(isqrt(len(prototypes)), len(prototypes) // 39))
        index = faiss.index_factory(library.width, f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
        index.cp.min_points_per_centroid = 1
        index.train(prototypes)
        index.add(prototypes)
        index.nprobe = min(cells, -(-LOOKED_AT_PER_NEIGHBOUR * k * cells // len(prototypes)))
        device = library.foreground.device
        if device.type == "cuda" and faiss.get_num_gpus() and max(k, index.nprobe) <= LARGEST_GPU_K:
            return faiss.index_cpu_to_gpus_list(index, gpus=[device.index])
        return index
