"""A training run on disk: its settings, checkpoints, logs and the state that resumes it."""

import json
import logging
import math
import time
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors.numpy import load, save

from ..errors import DataError, OutputError, naming
from ..jobs.executors import Workers, run_tasks
from ..jobs.job import Job, Row
from ..jobs.map_options import MapOptions
from ..loading.libraries.checkpoints import METADATA_KEY, checkpoint_bytes
from ..loading.names import natural_order
from ..store.writer import snapshot_of
from ..support.atomic import claim, clear_leftovers, write_file, writing
from ..support.file_faults import parsing, raising
from ..support.progress import Progress, part_of
from ..support.text import csv_text
from ..support.threads import thread_count
from .config import TrainConfig, read_toml, training_settings

if TYPE_CHECKING:
    from .trainer import Trainer

CONFIG_FILE, STATE_FILE, LOG_FILE, MAPS_FILE = "config.toml", "resume.safetensors", "log.csv", "maps.h5"
MEASURES_FILE = "measures.json"
_SAVE_SECONDS = 0.5
_MAPS_WORTH_WORKERS = 150
_log = logging.getLogger("fastregions")


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def checkpoints_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("epoch-*.safetensors"), key=lambda path: natural_order(path.name))


def train(
    config: TrainConfig,
    folder: Path,
    force: bool = False,
    progress: Callable[["Trainer"], None] | None = None,
) -> dict[int, int]:
    """Train into `folder`, or resume there. Returns the epoch at which each diverged seed did so."""
    from .trainer import Trainer  # noqa: PLC0415 (the door to torch)

    trainer = Trainer(config)
    with claim(folder / CONFIG_FILE):
        _prepare_folder(config, folder, force)
        _resume(trainer, folder / STATE_FILE)
        _train_on(trainer, folder, progress)
    return {seed: epoch for seed, epoch in zip(config.seeds, trainer.diverged_at.tolist()) if epoch}


def map_run(config: TrainConfig, folder: Path, options: MapOptions, progress: Progress) -> list[list[Row]]:
    """Bring each seed's map file up to date. Returns the rows of each."""
    folders = [seed_folder(folder, seed) for seed in config.seeds]
    jobs = [Job(checkpoints_in(seed), seed / MAPS_FILE, options, in_batch=True) for seed in folders]
    if len(jobs) == 1 or thread_count() == 1 or config.epochs * len(jobs) < _MAPS_WORTH_WORKERS:
        return [job.run(None, part_of(progress, done, len(jobs))) for done, job in enumerate(jobs)]
    finished = {}
    for job, report in run_tasks(jobs, Workers()):
        if report.error:
            raise OutputError(f"{job.output}: {report.error}")
        finished[job.output] = report.result
        progress(len(finished) / len(jobs))
    return [finished[job.output] for job in jobs]


def _prepare_folder(config: TrainConfig, folder: Path, force: bool) -> None:
    settings = folder / CONFIG_FILE
    seeds = [path for path in folder.glob("seed-*") if path.is_dir()]
    companions = [
        path
        for seed in seeds
        for path in (seed / LOG_FILE, seed / MEASURES_FILE, seed / MAPS_FILE, snapshot_of(seed / MAPS_FILE))
    ]
    earlier = [folder / STATE_FILE, *companions, *(path for seed in seeds for path in checkpoints_in(seed))]
    if not force and settings.exists():
        with naming(settings):
            before = TrainConfig(**training_settings(read_toml(settings)))
        if changed := [
            entry.name
            for entry in fields(config)
            if getattr(config, entry.name) != getattr(before, entry.name)
        ]:
            raise OutputError(
                f"{folder}: it holds a run with other settings ({', '.join(changed)}). "
                "Use --force to replace it, or another folder."
            )
    elif not force and any(path.exists() for path in earlier):
        raise OutputError(
            f"{folder}: it holds results of another run. Use --force to replace them, or another folder."
        )
    with writing(folder):
        for path in earlier if force else ():
            path.unlink(missing_ok=True)
        clear_leftovers(folder, STATE_FILE)
        for seed in seeds:
            clear_leftovers(seed)
    if force or not settings.exists():
        write_file(settings, config.to_toml())


def _resume(trainer: "Trainer", path: Path) -> None:
    if not path.exists():
        return
    with naming(path), raising(DataError), parsing():
        trainer.restore(load(path.read_bytes()))
    if trainer.epoch < trainer.config.epochs:
        _log.info("%s: resuming after epoch %d.", path.parent, trainer.epoch)


def _train_on(trainer: "Trainer", folder: Path, progress: Callable[["Trainer"], None] | None) -> None:
    saved_at = time.monotonic()
    if trainer.epoch == 0:
        _write_checkpoints(trainer, folder)
    while trainer.epoch < trainer.config.epochs and not trainer.diverged_at.all():
        trainer.train_epoch()
        _write_checkpoints(trainer, folder)
        # Epochs since the last save are redone after a crash, to the same bytes.
        if time.monotonic() - saved_at > _SAVE_SECONDS:
            _save_state(trainer, folder)
            saved_at = time.monotonic()
        if progress:
            progress(trainer)
    _save_state(trainer, folder)


def _write_checkpoints(trainer: "Trainer", folder: Path) -> None:
    for seed, (policy, value), diverged in zip(trainer.config.seeds, trainer.networks, trainer.diverged_at):
        if not diverged:
            path = seed_folder(folder, seed) / f"epoch-{trainer.epoch:04d}.safetensors"
            write_file(path, checkpoint_bytes(policy, value))


def _save_state(trainer: "Trainer", folder: Path) -> None:
    config = trainer.config
    for index, seed in enumerate(config.seeds):
        values = trainer.log[: trainer.diverged_at[index] or trainer.epoch, index]
        rows = (
            {"epoch": epoch, "steps": epoch * config.steps * config.rollouts}
            | {
                name: float(f"{value:.7g}")
                for name, value in zip(trainer.LOG_COLUMNS, row)
                if not math.isnan(value)
            }
            for epoch, row in enumerate(values.tolist(), 1)
        )
        write_file(
            seed_folder(folder, seed) / LOG_FILE, csv_text(rows, ("epoch", "steps", *trainer.LOG_COLUMNS))
        )
    write_file(folder / STATE_FILE, save(trainer.save(), {METADATA_KEY: json.dumps({"kind": "resume"})}))
