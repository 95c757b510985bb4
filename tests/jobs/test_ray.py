import ipaddress
import subprocess
import sys
import time

import psutil

import rise_fast
from tests.helpers import COMMAND, contents, flags, iou, read, records, write_photos


def processes_named(process, name):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            found += [child] * (name in " ".join(child.cmdline()))
        except psutil.NoSuchProcess:
            continue
    return found


def test_two_workers_one_killed_give_the_masks_of_one_process(quick, tmp_path):
    photos, out = write_photos(tmp_path / "photos", 120), tmp_path / "ray"
    (photos / "empty.jpg").touch()
    options = quick | {"views": 3, "fit_images": 16, "precision": "fp32"}
    process = subprocess.Popen(
        [*COMMAND, "label", photos, out, "--ray", "--ray-workers", "2", *flags(options)]
    )
    while not list(out.glob("masks/*.png")):
        assert process.poll() is None
        time.sleep(0.05)

    family = psutil.Process(process.pid).children(recursive=True)
    listening = [
        ipaddress.ip_address(connection.laddr.ip)
        for connection in psutil.net_connections()
        if connection.status == psutil.CONN_LISTEN
        and connection.pid in {process.pid, *(child.pid for child in family)}
    ]
    dashboards = processes_named(process, "dashboard/dashboard.py")
    running = processes_named(process, "MapWorker")
    running[0].kill()
    done_at_the_kill = len(list(out.glob("masks/*.png")))
    assert process.wait(300) == 3
    assert len(running) == 2
    assert done_at_the_kill < 120
    assert not dashboards
    assert listening
    assert all(
        (getattr(address, "ipv4_mapped", None) or address).is_loopback for address in listening
    )

    rise_fast.label(photos, tmp_path / "alone", **options)
    assert contents(out / "masks") == contents(tmp_path / "alone/masks")
    assert records(out) == records(tmp_path / "alone")


LABELS_BOTH_WAYS = """
import sys, rise_fast, rise_fast.refine.lessons

rise_fast.refine.lessons.FEWEST_STEPS = 30
photos, folder, tiny = sys.argv[1:]
rise_fast.label(photos, f"{folder}/ray", backbone=tiny, ray="local")
rise_fast.label(photos, f"{folder}/alone", backbone=tiny)
"""


def test_the_refined_recipe_fits_on_ray(photos, tiny, tmp_path):
    command = [sys.executable, "-c", LABELS_BOTH_WAYS, photos, tmp_path, tiny]
    subprocess.run(command, check=True, timeout=300)
    assert rise_fast.Library.load(tmp_path / "ray").head
    for path in (tmp_path / "alone/masks").iterdir():
        assert iou(read(path), read(tmp_path / "ray/masks" / path.name)) > 0.99


WARNS_ON_WORKERS = """
import sys, warnings, numpy, rise_fast

def red(picture):
    warnings.warn("the red is faint", rise_fast.RiseWarning)
    return numpy.array(picture)[..., 0] > 128

warnings.simplefilter("always")
photos, library, tiny = sys.argv[1:]
rise_fast.fit(photos, library, ray="local", recipe="rise", backbone=tiny, coarse_masks=red)
"""


def test_a_workers_warning_reaches_the_user_once(photos, tiny, tmp_path):
    command = [sys.executable, "-c", WARNS_ON_WORKERS, photos, tmp_path / "library", tiny]
    said = subprocess.run(command, check=True, timeout=300, capture_output=True, text=True).stderr
    assert said.count("on a Ray worker, the red is faint") == 1
