import platform
import subprocess
import sys

import pytest

COUNTS_FAULTS = """
import resource, sys, rise_fast

rise_fast.Labeler(backbone=sys.argv[1])
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    [b"x" * (10 << 20) for _ in range(4)]
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators have other rules")
def test_freed_activations_are_used_again_without_page_faults(tiny):
    assert int(subprocess.check_output([sys.executable, "-c", COUNTS_FAULTS, tiny])) < 100
