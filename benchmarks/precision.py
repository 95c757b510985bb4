"""Both recipes in each precision, and on ONNX Runtime, against fp32 on torch."""

from itertools import batched
from statistics import fmean

from benchmarks.common import DEVICE, ON_GPU, row, table
from benchmarks.rounding import emulate_fp8
from benchmarks.scoring import Scored, cache_features, parser_for
from rise_fast import Labeler, Result
from rise_fast.devices import fast_precisions
from tests.helpers import iou

ONNX = {"precision": "fp32", "runtime": "onnx"}


def mean_iou(results: list[Result], others: list[Result]) -> float:
    return fmean(iou(one.mask, other.mask) for one, other in zip(results, others, strict=True))


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--recipes", nargs="*", default=["refined", "rise"])
    parser.add_argument("--views", type=int)
    parser.add_argument("--filter")
    parser.add_argument("--folder-size", type=int, help="fit on each so many pictures alone")
    parser.add_argument(
        "--ways",
        nargs="*",
        default=fast_precisions(DEVICE)[:-1],
        help="precisions, or onnx. The CPU emulates fp8",
    )
    arguments = parser.parse_args()
    if not ON_GPU:
        cache_features(arguments.features)
        emulate_fp8()
    data = Scored(arguments.data, arguments.limit)
    shared = {name: getattr(arguments, name) for name in ("backbone", "views", "filter")}
    folders = list(map(list, batched(data.pictures, arguments.folder_size or len(data.pictures))))

    table("recipe", "as", "S, fp32's library", "IoU with fp32", "S, fitted anew", "IoU with fp32")
    for recipe in arguments.recipes:
        common = shared | {"recipe": recipe}
        for folder in folders:
            exact = Labeler(**common, precision="fp32").fit(folder)
            expected = exact.predict(folder)
            row(recipe, "fp32", f"{data(expected)['s_measure']:.4f}")
            for way in arguments.ways:
                how = ONNX if way == "onnx" else {"precision": way}
                labeler = Labeler(**common | how, library=exact.library)
                both = labeler.predict(folder), labeler.fit(folder).predict(folder)
                figures = ((data(found)["s_measure"], mean_iou(found, expected)) for found in both)
                row(recipe, way, *(f"{figure:.4f}" for pair in figures for figure in pair))
