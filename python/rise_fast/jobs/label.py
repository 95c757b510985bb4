"""`label`, `fit` and `predict`: from a folder of pictures to a run folder or a library."""

import json
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, cast

from rise_fast.concurrency import map_ahead
from rise_fast.devices import describe
from rise_fast.engine import Engine
from rise_fast.errors import RiseError
from rise_fast.inputs.listing import RUN_OUTPUTS, Listing
from rise_fast.jobs.cluster import Cluster
from rise_fast.jobs.outcomes import outcomes_of
from rise_fast.jobs.summary import Summary
from rise_fast.labeler import Labeler
from rise_fast.library import Library, check_replaceable
from rise_fast.progress import track
from rise_fast.runs.encoding import Outcome
from rise_fast.runs.folder import RunFolder
from rise_fast.runs.joining import holds_library, join_library, join_run, store_library
from rise_fast.runs.manifest import Record
from rise_fast.runs.report import write_report
from rise_fast.runs.writer import RunWriter, Shard
from rise_fast.settings import StrPath

# Once a run has its library, only these still shape the masks.
LABELLING_SETTINGS = ("recipe", "top_k", "views", "precision", "runtime", "sam", "search")
FITTING_SETTINGS = ("prototypes", "clustering", "filter", "without", "fit_images", "seed")


def label(
    images: StrPath,
    out: StrPath,
    *,
    library: Library | StrPath | None = None,
    soft: bool = False,
    shard: str = "0/1",
    ray: str | None = None,
    ray_workers: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Summary:
    """Labels `images` into the run folder `out`, or goes on with the run that is there.

    `options` are those of `Settings`. A picture that cannot be read costs only itself.
    """
    started, part = time.perf_counter(), Shard.parse(shard)
    if part.total > 1 and library is None:
        raise RiseError("shards must share a library: run fit once, and give each shard its result")
    folder, listing = _prepare(images, out)
    labeler = _labeler(ray, library=library, progress=progress, **options)
    given = None if library is None else labeler.library
    if not folder.exists() and folder.library_path.exists() and not holds_library(folder, given):
        raise RiseError(
            f"will not overwrite {folder.library_path}; give it as the library to use it"
        )

    with ExitStack() as stack:
        writer = stack.enter_context(RunWriter(folder, listing, part, soft))
        settings = _settings_of(labeler)
        with folder.exclusively():
            join_run(writer, settings, (*FITTING_SETTINGS, "coarse_masks") if given else ())
            stored = join_library(folder, given)
        cluster = stack.enter_context(Cluster(ray, ray_workers, labeler, options)) if ray else None
        if stored is None:
            # Failures are recorded when labelling meets them again.
            labeler.fit(listing, lambda *_: None, cluster.run_step if cluster else None)
            store_library(folder, labeler.library)
        elif given is None:
            labeler.library = stored
        make = cluster.outcomes if cluster else lambda *arguments: outcomes_of(labeler, *arguments)
        summary = _fill(writer, labeler, make(labeler.kept_first(writer.pending), soft))
    summary.device = "Ray" if ray else describe(labeler.device)
    return _finish(writer, labeler, summary, labeler.library.survey, started)


def fit(
    images: StrPath,
    library: StrPath,
    *,
    ray: str | None = None,
    ray_workers: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Summary:
    """Builds a library from `images` and saves it as `library`."""
    started, summary = time.perf_counter(), Summary()
    check_replaceable(Path(library))
    if RunFolder(Path(library).parent).exists() and Path(library).name == "library.safetensors":
        raise RiseError(f"will not overwrite {library}: its run's masks were made with it")
    listing = Listing(images)
    labeler = _labeler(ray, progress=progress, **options)
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(ray, ray_workers, labeler, options)) if ray else None
        labeler.fit(
            listing,
            lambda source, error: summary.add_failure(source.name, error.cause),
            cluster.run_step if cluster else None,
        )
    labeler.library.save(library)
    summary.device = "Ray" if ray else describe(labeler.device)
    summary.labelled = labeler.library.survey["images"] - summary.failed
    summary.stages, summary.seconds = labeler.clock.take(), time.perf_counter() - started
    return summary


def predict(
    model: StrPath,
    images: StrPath,
    out: StrPath,
    *,
    soft: bool = False,
    shard: str = "0/1",
    progress: bool = False,
    **options: Any,
) -> Summary:
    """Labels `images` with a trained student. `options` are those of `Student`."""
    from rise_fast.student import Student

    started = time.perf_counter()
    folder, listing = _prepare(images, out)
    student = Student(model, progress=progress, **options)
    settings = {"student": student.digest, "precision": options.get("precision", "auto")}
    with RunWriter(folder, listing, Shard.parse(shard), soft) as writer:
        with folder.exclusively():
            join_run(writer, settings)
        summary = _fill(writer, student, outcomes_of(student, writer.pending, soft))
    summary.device = describe(student.device)
    return _finish(writer, student, summary, {}, started)


def _prepare(images: StrPath, out: StrPath) -> tuple[RunFolder, Listing]:
    folder = RunFolder(out)
    if folder.path.exists() and not folder.path.is_dir():
        raise RiseError(f"{out} is a file; the run needs a folder")
    return folder, Listing(images, skip=[folder.path / name for name in RUN_OUTPUTS])


def _labeler(ray: str | None, **options: Any) -> Labeler:
    """With Ray, this process only gathers what the workers send, and may have no GPU."""
    if ray and str(options.get("device", "")).startswith("cuda"):
        options["device"] = "auto"
    return Labeler(**options)


def _settings_of(labeler: Labeler) -> dict[str, Any]:
    settings = {
        name: getattr(labeler.settings, name) for name in LABELLING_SETTINGS + FITTING_SETTINGS
    }
    guides = labeler.settings.coarse_masks
    if guides is not None:
        guides = getattr(guides, "__name__", "function") if callable(guides) else Path(guides).name
    settings |= {"weights": labeler.backbone.identity.fingerprint, "coarse_masks": guides}
    return json.loads(json.dumps(settings, default=str))


def _fill(writer: RunWriter, engine: Engine, outcomes: Iterable[Outcome]) -> Summary:
    def commit(outcome: Outcome) -> Record:
        with engine.clock.stage("write"):
            return writer.commit(outcome)

    summary = Summary(done_before=writer.done_before)
    # Closed here, so that no thread is still writing when the journal is merged.
    with closing(cast(Generator[Record, None, None], map_ahead(commit, outcomes))) as records:
        for record in track(records, "Labelling", len(writer.pending), engine.progress):
            if record["status"] == "ok":
                summary.labelled += 1
            else:
                summary.add_failure(record["image"], record["error"])
    return summary


def _finish(
    writer: RunWriter, engine: Engine, summary: Summary, survey: dict[str, Any], started: float
) -> Summary:
    folder = writer.folder
    with folder.exclusively(), engine.clock.stage("report"):
        report, manifest = folder.report_path, folder.manifest_path
        stale = not report.exists() or (
            manifest.exists() and report.stat().st_mtime_ns <= manifest.stat().st_mtime_ns
        )
        if stale:
            write_report(folder, writer.current_records(), survey)
    summary.stages, summary.seconds = engine.clock.take(), time.perf_counter() - started
    return summary
