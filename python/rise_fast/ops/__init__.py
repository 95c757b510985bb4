"""The compiled kernels, on torch, CuPy or NumPy arrays. The same kind of array comes back.

Inputs are used where they lie; only one that is not contiguous is copied. On a GPU the work is
queued on the caller's current stream, and nothing waits for it.
"""

from rise_fast.ops.mining import Mined, mine
from rise_fast.ops.resampling import crop, paste, upsample
from rise_fast.ops.smoothing import diffuse, smooth
from rise_fast.ops.token_cut import token_cut
from rise_fast.ops.voting import Prototypes, make_views, vote

__all__ = [
    "Mined",
    "Prototypes",
    "crop",
    "diffuse",
    "make_views",
    "mine",
    "paste",
    "smooth",
    "token_cut",
    "upsample",
    "vote",
]
