"""TokenCut's split (Wang et al., CVPR 2022), on the eigen-solver of `mine`."""

import torch

from rise_fast import _native
from rise_fast.ops.arrays import Array, as_caller, as_tensor
from rise_fast.ops.backend import backend_for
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
            edges = torch.where(
                cosines > threshold, 1.0, WEAK_EDGE + 0 * cosines
            )  # padding stays NaN
            workspace = lengths.new_empty(
                (len(unit), _native.split_workspace(embedding[0].numel()))
            )
            unused = (
                torch.empty_like(embedding[part], dtype=torch.bool),
                lengths.new_empty(len(unit), 2),
            )
            backend.run(
                "split", edges, lengths, workspace, unused[0], embedding[part], unused[1], 1e-5
            )
        values = embedding.flatten(1)
        extreme = values.gather(1, values.abs().argmax(1, keepdim=True))
        return restore(
            ((values - values.mean(1, keepdim=True)) * extreme > 0).view(embedding.shape)
        )
