"""The benchmarks must run to their end. No time is checked."""

import subprocess
import sys
from pathlib import Path

from rise_fast.scenes import make_scene

ROOT = Path(__file__).parents[1]


def rows_of(name, *arguments):
    line = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    said = subprocess.check_output(line, cwd=ROOT, text=True)
    return [line.strip("| ").split(" | ") for line in said.splitlines() if line.startswith("|")]


def test_the_whole_job_works_with_random_weights(tiny):
    counts = "--counts", 1, "--large", "--published", 3, "--torch", 3
    jobs = {row[0] for row in rows_of("whole_job", "--backbone", tiny, *counts)}
    assert {"refined, library given", "rise", "published baseline", "torch baseline"} <= jobs


def test_emulated_fp8_moves_masks_a_little(tiny, tmp_path):
    for folder, part in (("Imgs", 0), ("GT", 1)):
        (tmp_path / folder).mkdir()
        for seed in range(3):
            make_scene(seed, (160, 120))[part].save(tmp_path / folder / f"{seed}.png")
    options = "--backbone", tiny, "--features", tmp_path / "features", "--views", 1
    rounded = rows_of("precision", tmp_path, *options, "--recipes", "rise", "--ways", "fp8")[-1]
    assert rounded[1] == "fp8"
    assert 0.8 < float(rounded[3]) < 1


def test_the_backbone_and_its_peers_agree(tiny):
    cosines = {row[1]: float(row[-1]) for row in rows_of("backbone", tiny)[2:]}
    assert {"fp32", "plain torch.float32"} <= cosines.keys()
    assert min(cosines.values()) > 0.99
