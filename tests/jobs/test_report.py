"""The report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import rise_fast
from tests.helpers import blob, records, write_photos

MARKUP = "<img src=x onerror=alert(1)> <!--<script> 100% #1?.png"


@pytest.fixture(scope="module")
def opened(quick, tmp_path_factory):
    if not (browser_path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on the PATH")
    folder = tmp_path_factory.mktemp("report")
    photos = write_photos(folder / "my #photos", 50)
    (photos / "<").mkdir()
    blob(99)[0].save(photos / "<" / f"script>{MARKUP}")
    (photos / f"broken {MARKUP}").touch()
    rise_fast.label(photos, folder / "run", **quick)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page()
        requests, faults = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto((folder / "run/report.html").as_uri())
        yield page, folder / "run"
        assert not faults
        assert all(url.startswith(("file:", "data:")) for url in requests)


def test_least_confident_first_on_every_page(opened):
    page, run = opened
    shown = page.locator("figcaption span").all_text_contents()
    page.click("#next")
    shown += page.locator("figcaption span").all_text_contents()
    page.wait_for_function(
        "() => [...document.querySelectorAll('#grid img')].every((i) => i.naturalWidth)"
    )
    labelled = [record for record in records(run).values() if record["status"] == "ok"]
    assert shown == [
        record["image"] for record in sorted(labelled, key=lambda record: record["confidence"])
    ]


def test_names_stay_text(opened):
    page, _ = opened
    assert page.locator("#failures td").all_text_contents() == [
        f"broken {MARKUP}",
        "the file is empty",
    ]
    page.fill("#search", "onerror")
    assert page.locator("figcaption span").all_text_contents() == [f"</script>{MARKUP}"]
    page.wait_for_function("() => document.querySelector('#grid .mask').naturalWidth == 160")


def test_each_view_looks_different(opened):
    page, _ = opened
    looks = set()
    for view in page.locator("#views input").all():
        view.check()
        looks.add(page.locator(".stack").first.screenshot())
    assert len(looks) == 4


def test_the_library_is_shown(opened):
    page, _ = opened
    assert page.locator("#histogram rect").count() == 50
    assert page.locator("#object img").count() == page.locator("#surroundings img").count() > 0
