"""`rise-fast eval` beside pysodmetrics, as whole commands. Arguments: MASKS GT"""

import sys
from pathlib import Path


def with_pysodmetrics(masks: Path, truths: Path) -> None:
    import cv2
    import py_sod_metrics

    metrics = [
        getattr(py_sod_metrics, name)()
        for name in ("Smeasure", "Emeasure", "WeightedFmeasure", "MAE")
    ]
    for path in truths.iterdir():
        truth, mask = (
            cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
            for file in (path, masks / f"{path.stem}.png")
        )
        for metric in metrics:
            metric.step(cv2.resize(mask, truth.shape[::-1]), truth)
    print([metric.get_results() for metric in metrics])


if __name__ == "__main__" and sys.argv[1] == "--peer":
    with_pysodmetrics(*map(Path, sys.argv[2:]))
elif __name__ == "__main__":
    from benchmarks.common import command_seconds, row, table

    table("eval", "s")
    row("ours", command_seconds("eval", "-q", *sys.argv[1:]))
    row(
        "pysodmetrics",
        command_seconds(
            "--peer", *sys.argv[1:], program=[sys.executable, "-W", "ignore", __file__]
        ),
    )
