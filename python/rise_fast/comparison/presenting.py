"""A comparison as a table and as a plot."""

from itertools import cycle
from pathlib import Path
from typing import Any

from rise_fast.errors import RiseError, import_extra
from rise_fast.storage import replacing

SAM_NOTE = (
    "Prompt methods such as GenSAM and ProMaC run SAM at least once a picture, after a "
    "vision-language model: a SAM row is the floor under their latency. Every figure here was "
    "measured in this run; none is quoted from a paper."
)
MARKERS = "osD^vP<X>"  # one fewer than the colours, so that no pair repeats
HEADINGS = (
    "labeller",
    "precision",
    "median ms",
    "p99 ms",
    "calls",
    "images/s",
    "peak GB",
    "S",
    "MAE",
    "stages, ms an image",
)


def table(comparison: dict[str, Any]) -> str:
    lines: list[tuple[str, ...]] = [HEADINGS]
    for name, row in comparison["labellers"].items():
        quality = [
            f"{row['quality'][key]:.3f}" if row["quality"] else "" for key in ("s_measure", "mae")
        ]
        latency = f"{row['median_ms']:.1f}", f"{row['p99_ms']:.1f}", str(row["latency_calls"])
        rates = (f"{row[key]:.2f}" for key in ("images_per_second", "peak_memory_gb"))
        stages = ", ".join(f"{stage} {spent:.1f}" for stage, spent in row["stage_ms"].items())
        marked = name + " *" * row["random_weights"]
        lines.append((marked, row["precision"], *latency, *rates, *quality, stages))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = [f"{comparison['images']} images on {comparison['device']}", ""]
    text += ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    if any(row["random_weights"] for row in comparison["labellers"].values()):
        text += ["", "* Timed with random weights, so no quality is shown."]
    if comparison["failed"]:
        text += ["", f"Not measured: {', '.join(comparison['failed'])}."]
    return "\n".join([*text, "", SAM_NOTE])


def plot_format(path: Path) -> str:
    canvas = import_extra("matplotlib.backend_bases", "bench").FigureCanvasBase
    if (kind := path.suffix[1:].lower() or "png") not in canvas.get_supported_filetypes():
        raise RiseError(f"cannot draw {path}: choose a suffix such as .png, .svg or .pdf")
    return kind


def plot(comparison: dict[str, Any], path: Path) -> None:
    """Quality against latency. Labellers without a quality stand along the bottom."""
    figure = import_extra("matplotlib.figure", "bench").Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    rows = comparison["labellers"]
    for row, marker in zip(rows.values(), cycle(MARKERS)):
        height = row["quality"]["s_measure"] if row["quality"] else 0.03
        frame = axes.transData if row["quality"] else axes.get_xaxis_transform()
        fill = "full" if row["quality"] else "none"
        axes.plot(row["median_ms"], height, marker, fillstyle=fill, markersize=8, transform=frame)
    axes.margins(0.1, 0.15)
    # Beside their points, the names of close rivals would overlap.
    for name in figure.legend(axes.lines, rows, loc="outside right upper").get_texts():
        name.set_parse_math(False)
    axes.set(
        xscale="log", xlabel="median latency, ms (hollow: quality not measured)", ylabel="S-measure"
    )
    axes.set_title(f"{comparison['images']} images on {comparison['device']}")
    with replacing(path) as file:
        figure.savefig(file, format=plot_format(path), dpi=130)
