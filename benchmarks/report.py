"""Writing the report of a run of 100,000 pictures, and using it in Chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.common import row, table, wall_seconds
from benchmarks.scale import finished_run
from rise_fast.runs.folder import RunFolder
from rise_fast.runs.report import write_report
from tests.helpers import write_tiny_backbone

SHOWN = "() => document.querySelector('#grid .mask').naturalWidth"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        scratch = Path(name)
        folder = RunFolder(scratch / "run")
        table("report", "s")
        finished_run(
            scratch / "photos", folder.path, write_tiny_backbone(scratch / "tiny"), 100_000
        )
        records = folder.records()
        row("write", wall_seconds(lambda: write_report(folder, records, {})))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        actions = {
            "open": lambda: page.goto(folder.report_path.as_uri()),
            "next page": lambda: page.click("#next"),
            "search": lambda: page.fill("#search", "77/"),
        }
        for title, act in actions.items():
            row(title, wall_seconds(lambda act=act: (act(), page.wait_for_function(SHOWN))))
        row("MB", folder.report_path.stat().st_size / 1e6)
