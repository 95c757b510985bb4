"""A Labeler in your own Ray Data pipeline: python examples/ray_data.py LIBRARY IMAGES"""

import sys

import ray
import torch

import rise_fast

labelled = ray.data.read_images(sys.argv[2], include_paths=True).map_batches(
    rise_fast.Labeler,
    fn_constructor_kwargs={"library": sys.argv[1]},
    batch_size=32,
    num_gpus=int(torch.cuda.is_available()),
    compute=ray.data.ActorPoolStrategy(size=1),
)
for row in labelled.iter_rows():
    print(f"{row['path']}: {row['mask'].mean():.0%} object, confidence {row['confidence']:.2f}")
