"""The paper's Tables 2 to 4 and Figure 5, for the pseudo-masks of a folder with ground truth."""

from functools import cache
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.common import row, table
from benchmarks.scoring import Scored, cache_features, parser_for
from rise_fast import Labeler, Library

COLUMNS = ("s_measure", "mean_e", "weighted_f", "mae")
TABLES: dict[str, dict[str, dict[str, Any]]] = {
    "Table 2": {
        "RISE": {},
        "coarse masks alone": {"recipe": "coarse"},
        "no cross-category pick": {"prototypes": "mean"},
        "the paper's argmin pick": {"prototypes": "argmin"},
        "no histogram filter": {"filter": "none"},
        "one view": {"views": 1},
    },
    "Table 3": {name: {"clustering": name} for name in ("kmeans", "gmm", "hierarchical")},
    "Table 4": {
        "TokenCut alone": {"recipe": "coarse", "clustering": "tokencut"},
        "TokenCut, then RISE": {"clustering": "tokencut"},
    },
}
SHARES = (0.1, 0.25, 0.5, 1.0)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--plot", type=Path, default=Path("figure-5.png"))
    arguments = parser.parse_args()
    cache_features(arguments.features)
    data = Scored(arguments.data, arguments.limit)
    common = {"recipe": "rise", "backbone": arguments.backbone, "cache_gb": 0}

    @cache
    def library(**options: Any) -> Library:
        return Labeler(**common | options).fit(data.pictures).library

    @cache
    def scores(**options: Any) -> list[float]:
        fitting = {name: value for name, value in options.items() if name not in ("views", "top_k")}
        found = data(Labeler(**common | options, library=library(**fitting)).stream(data.pictures))
        return [found[name] for name in COLUMNS]

    for title, rows in TABLES.items():
        table(title, "S", "mean E", "weighted F", "MAE")
        for name, options in rows.items():
            row(name, *scores(**options))

    sweeps = {
        "top_k": [4**power for power in range(7) if 4**power <= len(library().foreground) * 1.5],
        "fit_images": [max(1, round(share * len(data.pictures))) for share in SHARES],
    }
    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, (name, values) in zip(
        figure.subplots(1, 2, sharey=True), sweeps.items(), strict=True
    ):
        table(f"Figure 5: {name}", "S", "mean E", "weighted F", "MAE")
        for value in values:
            row(value, *scores(**{name: value}))
        axes.semilogx(values, [scores(**{name: value})[0] for value in values], "o-")
        axes.minorticks_off()
        axes.set(xticks=values, xticklabels=values, xlabel=name, ylabel="S-measure")
    figure.savefig(arguments.plot, dpi=110)


if __name__ == "__main__":
    main()
