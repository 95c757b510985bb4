"""The kernels on CuPy arrays: python examples/cupy_arrays.py [numpy]"""

import sys
from importlib import import_module

from rise_fast import ops

xp = import_module(sys.argv[1] if sys.argv[1:] else "cupy")

# Stand-ins for a backbone's features: (images, rows, columns, width), with an object in the middle.
features = xp.random.rand(8, 34, 34, 64).astype(xp.float32)
features[:, 10:20, 12:24, :8] += 4

mined = ops.mine(features)
shares = ops.vote(ops.make_views(features), (mined.foreground, mined.background), k=3)
mask = ops.upsample(shares[0], (680, 680), threshold=0.5)
print(f"{float(mask.mean()):.0%} object, as a {type(mask).__module__} array")
