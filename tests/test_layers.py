"""Each module imports only from its own layer and those below: see docs/architecture.md."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "python" / "rise_fast"
LAYERS = [
    "errors settings storage scratch concurrency processes progress stopwatch graphs hub _native",
    "ops",
    "devices onnx_files inputs metrics scenes drawing backbone library search refine result",
    "recipes scene_reader engine kept_pictures labeler student",
    "runs exports comparison",
    "jobs",
    "cli __main__ __init__",
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def test_no_import_runs_upwards():
    upwards = []
    for path in PACKAGE.rglob("*.py"):
        own = HEIGHT[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rise_fast"):
                names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upwards += [
                    (path.name, name)
                    for name in names
                    if name != "__version__" and HEIGHT[name] > own
                ]
    assert not upwards
