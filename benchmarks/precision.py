"""Both recipes in each precision and runtime, against fp32 on torch. Each row is fitted anew."""

from importlib.util import find_spec

import numpy as np

from benchmarks.common import DEVICE, ON_GPU, row, table
from benchmarks.scoring import Scored, parser_for
from rise_fast import Labeler, Result
from rise_fast.devices import fast_precisions


def mean_iou(results: list[Result], others: list[Result]) -> float:
    pairs = ((one.mask, other.mask) for one, other in zip(results, others, strict=True))
    return float(np.mean([((a & b).sum() + 1) / ((a | b).sum() + 1) for a, b in pairs]))


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--recipes", nargs="*", default=["refined", "rise"])
    parser.add_argument("--precisions", nargs="*", default=fast_precisions(DEVICE)[:-1])
    arguments = parser.parse_args()
    data = Scored(arguments.data, arguments.limit)
    ways = [(precision, "torch") for precision in ("fp32", *arguments.precisions)]
    if find_spec("onnxruntime") and not ON_GPU:
        ways.append(("fp32", "onnx"))

    table("recipe", "as", "S", "MAE", "mean IoU with fp32")
    for recipe in arguments.recipes:
        exact: list[Result] = []
        for precision, runtime in ways:
            labeler = Labeler(
                recipe=recipe, backbone=arguments.backbone, precision=precision, runtime=runtime
            )
            results = labeler.fit(data.pictures).predict(data.pictures)
            exact, scores = exact or results, data(results)
            figures = scores["s_measure"], scores["mae"], mean_iou(results, exact)
            row(recipe, f"{precision}, {runtime}", *(f"{figure:.4f}" for figure in figures))
