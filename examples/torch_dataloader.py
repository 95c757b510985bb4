"""Labels the batches of a torch DataLoader: python examples/torch_dataloader.py LIBRARY IMAGES"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

import rise_fast


class Photos(Dataset):
    def __init__(self, folder: str) -> None:
        self.paths = sorted(Path(folder).iterdir())

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        picture = Image.open(self.paths[index]).convert("RGB").resize((512, 512))
        return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255  # not normalised


labeler = rise_fast.Labeler(library=sys.argv[1])
for batch in DataLoader(Photos(sys.argv[2]), batch_size=4):
    for result in labeler.predict(batch):
        print(f"{result.mask.mean():.0%} object, confidence {result.confidence:.2f}")
