"""Calls each command's job and prints what came of it. Jobs are imported only when they run."""

import json
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import rise_fast
from rise_fast.errors import RiseError, some_of
from rise_fast.jobs.summary import Summary

DONE, ERROR, SOME_FAILED = 0, 1, 3
SCORE_NAMES = {
    "s_measure": "S-measure",
    "mean_e": "mean E-measure",
    "max_e": "max E-measure",
    "adaptive_e": "adaptive E-measure",
    "weighted_f": "weighted F-measure",
    "mae": "MAE",
    "iou": "IoU",
}


def _close(summary: Summary, headline: str) -> int:
    print(headline)
    if summary.failed:
        print(f"{summary.failed} failed:", file=sys.stderr)
        for name, cause in summary.failures.items():
            print(f"  {name if name.isprintable() else ascii(name)}: {cause}", file=sys.stderr)
        if more := summary.failed - len(summary.failures):
            print(f"  and {more} more", file=sys.stderr)
    return SOME_FAILED if summary.failed else DONE


def _close_run(summary: Summary, out: str) -> int:
    before = f" ({summary.done_before} were done before)" if summary.done_before else ""
    return _close(
        summary,
        f"Labelled {summary.labelled} images{before} in {summary.timing()}\n"
        f"Masks: {Path(out, 'masks')}   Report: {Path(out, 'report.html')}",
    )


def label(**arguments: Any) -> int:
    return _close_run(rise_fast.label(**arguments), arguments["out"])


def predict(**arguments: Any) -> int:
    return _close_run(rise_fast.predict(**arguments), arguments["out"])


def fit(**arguments: Any) -> int:
    summary = rise_fast.fit(**arguments)
    return _close(
        summary, f"Fitted {arguments['library']} on {summary.labelled} images in {summary.timing()}"
    )


def evaluate(**arguments: Any) -> int:
    as_json = arguments.pop("json", False)
    scores = rise_fast.evaluate(**arguments)
    print(json.dumps(scores) if as_json else _score_table(scores))
    problems = {
        "have no mask": scores["missing"],
        "have no ground truth": scores["unpaired"],
        "cannot be read": [f"{name}: {cause}" for name, cause in scores["failed"].items()],
    }
    for problem, names in problems.items():
        if names:
            print(f"Not scored: {len(names)} {problem}: {some_of(names, 20)}", file=sys.stderr)
    return SOME_FAILED if scores["failed"] else DONE


def _score_table(scores: dict[str, Any]) -> str:
    rows = (f"{title:20}{scores[name]:.4f}" for name, title in SCORE_NAMES.items())
    return "\n".join([f"{'images':20}{scores['images']}", *rows])


def train(**arguments: Any) -> int:
    summary = rise_fast.train(**arguments)
    model = Path(arguments["out"], "model.safetensors")
    return _close(
        summary, f"Trained {model} on {summary.labelled} images in {summary.seconds:.0f} s"
    )


def export(**arguments: Any) -> int:
    print(f"Wrote {rise_fast.export(**arguments)}")
    return DONE


def export_onnx(progress: bool, **arguments: Any) -> int:
    error = rise_fast.export_onnx(**arguments)
    print(f"Wrote {arguments['destination']}; it differs from torch by {error:.1e}")
    return DONE


def bench(**arguments: Any) -> int:
    from rise_fast.comparison.presenting import table

    own = {name: _import_function(name) for name in arguments.pop("labeller", ())}
    comparison = rise_fast.bench(labellers=own, **arguments)
    print(table(comparison))
    return SOME_FAILED if comparison["failed"] else DONE


def _import_function(name: str) -> Callable[..., Any]:
    module, _, function = name.partition(":")
    sys.path.append(".")
    try:
        return getattr(import_module(module), function)
    except (ImportError, AttributeError, ValueError) as error:
        raise RiseError(f"cannot import the labeller {name}: {error}") from error


def demo(**arguments: Any) -> int:
    from rise_fast.jobs.demo import demo as run

    summary, scores = run(**arguments)
    print(_score_table(scores))
    return _close_run(summary, arguments["out"])


def info(progress: bool) -> int:
    from rise_fast.jobs.info import info as lines

    status = DONE
    for line, is_well in lines():
        print(line)
        status = status if is_well else ERROR
    return status


COMMANDS: dict[str, Callable[..., int]] = {
    "label": label,
    "fit": fit,
    "eval": evaluate,
    "train": train,
    "predict": predict,
    "export": export,
    "export-onnx": export_onnx,
    "bench": bench,
    "demo": demo,
    "info": info,
}
