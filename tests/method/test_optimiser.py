import subprocess
import sys

import pytest
import torch

from rise_fast.refine.optimiser import PEAK_RATE, WARM_UP_SHARE, WEIGHT_DECAY, OneCycle


@pytest.mark.parametrize("steps", [100, 137])
def test_steps_are_those_of_torchs_classes(steps):
    generator = torch.Generator().manual_seed(steps)
    ours = torch.randn(5, 7, generator=generator)
    theirs = ours.clone()
    optimiser = torch.optim.AdamW([theirs], weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, PEAK_RATE, steps, pct_start=WARM_UP_SHARE
    )
    cycle = OneCycle([ours], steps)
    for step in range(steps):
        theirs.grad = torch.randn(7, 5, generator=generator).T
        cycle.step(step, [theirs.grad])
        optimiser.step()
        schedule.step()
        torch.testing.assert_close(ours, theirs, atol=5e-6, rtol=0)


def test_training_a_head_does_not_import_the_compiler():
    code = (
        "import sys, torch; from rise_fast.refine.head import train_head;"
        "train_head([torch.ones(4, 4, 8)], [torch.ones(8, 8) > 0], 20, 0, False);"
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
