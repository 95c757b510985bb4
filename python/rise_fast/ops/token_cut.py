"""TokenCut's split (Wang et al., CVPR 2022), on the eigen-solver of `mine`."""

import torch

from rise_fast.ops.arrays import Array, as_caller, as_tensor
from rise_fast.ops.backend import backend_for
from rise_fast.ops.mining import split_graphs
from rise_fast.ops.products import gram, gram_chunks, padded_unit_rows

WEAK_EDGE = 1e-5


def token_cut(features: Array, threshold: float = 0.2) -> Array:
    """(images, rows, columns) masks from (images, rows, columns, width) features.

    Patches are joined where their cosine exceeds `threshold`. The second eigenvector is cut at
    its mean, and the side that holds its largest magnitude is the foreground.
    """
    with as_caller(features) as restore:
        grids = as_tensor(features, "features", "images, rows, columns, width")
        backend = backend_for(grids)
        embedding = grids.new_empty(grids.shape[:3], dtype=torch.float32)
        for part in gram_chunks(backend, grids):
            unit, lengths = padded_unit_rows(backend, grids[part], torch.float32)
            cosines = gram(unit)
            weak = WEAK_EDGE + 0 * cosines  # padding stays NaN
            edges = torch.where(cosines > threshold, 1.0, weak)
            embedding[part] = split_graphs(edges, lengths, grids.shape[1:3])[1]
        values = embedding.flatten(1)
        extreme = values.gather(1, values.abs().argmax(1, keepdim=True))
        inside = (values - values.mean(1, keepdim=True)) * extreme > 0
        return restore(inside.view(embedding.shape))
