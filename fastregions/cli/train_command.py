"""`train`, `demo` and `study`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from .. import control, draw
from ..draw.style import ANIMATION_DPI, MapStyle, Paper
from ..episodes.point_mass import POINT_MASS
from ..errors import naming
from ..jobs.executors import Workers
from ..jobs.map_options import MapOptions, parse_resolution
from ..measure.measure_table import HEADINGS
from ..measure.summary import summarize_file
from ..store.reader import open_maps
from ..support.atomic import clear_leftovers, refuse_existing
from ..support.progress import part_of
from ..support.text import printable
from ..train import run_folder
from ..train.config import TrainConfig, read_toml, training_settings
from ..train.study.experiments import SHIPPED, load_experiments
from ..viewer.page import Run, write_viewer
from .console import progress_bar
from .control_command import LoopOptions, print_run, run_rows
from .flags import Force, Given, checking_options, flag
from .map_command import print_mapped
from .terminal_tables import print_table

if TYPE_CHECKING:
    from ..train.trainer import Trainer

_log = logging.getLogger("fastregions")


def _train_and_map(config: TrainConfig, folder: Path, options: MapOptions | None, force: bool) -> bool:
    """Returns whether every seed came through."""
    with progress_bar("Training") as update:

        def show(trainer: "Trainer") -> None:
            returns = trainer.log[trainer.epoch - 1, :, 0]
            mean = f", return {np.nanmean(returns):,.0f}" if np.isfinite(returns).any() else ""
            update(trainer.epoch / config.epochs, f"epoch {trainer.epoch}{mean}")

        diverged = run_folder.train(config, folder, force, show)
    for seed, epoch in diverged.items():
        _log.error(
            "%s: seed %d diverged in epoch %d. Its earlier epochs are kept. Try a lower --learning-rate.",
            folder,
            seed,
            epoch,
        )
    if options is None:
        print(printable(folder))
        return not diverged
    with progress_bar("Mapping") as update:
        files = run_folder.map_run(config, folder, options, update)
    for rows in files:
        # One line per cause: a fault of the file itself fails every epoch alike.
        for cause, source in {row["error"]: row["source"] for row in rows if row["error"]}.items():
            cause = cause.replace("Use --force", f"Use `map {folder} --force`")
            _log.error("%s", cause if cause.startswith(str(folder)) else f"{source}: {cause}")
        if mapped := [row for row in rows if row["status"] != "failed"]:
            print_mapped(mapped)
    return not diverged and all(row["status"] != "failed" for rows in files for row in rows)


def train(
    output: Annotated[Path, flag("The run's folder.", "--output", "-o", metavar="DIR")],
    flags: Annotated[dict[str, Any], Given(TrainConfig)],
    config: Annotated[Path | None, flag("Settings in TOML; flags override them.", metavar="FILE")] = None,
    resolution: Annotated[str, flag("Pixels: N, WxH, or none.", metavar="N|WxH")] = "1024",
    maps: Annotated[bool, flag("Map every epoch afterwards.", "--maps/--no-maps")] = True,
    force: Annotated[bool, flag("Discard the run in the folder and start afresh.", "--force")] = False,
) -> None:
    """Train policies with PPO, and map every epoch. Run it again to resume."""
    with checking_options():
        in_file = {}
        if config:
            with naming(config):  # checked alone first, so that a fault in it is pinned on the file
                in_file = training_settings(read_toml(config))
                TrainConfig(**in_file | {name: flags[name] for name in flags.keys() & {"env"}})
        settings = TrainConfig(**in_file | flags)
        options = MapOptions(resolution=parse_resolution(resolution))
    if not _train_and_map(settings, output, options if maps else None, force):
        raise typer.Exit(1)


def demo(
    output: Annotated[Path, flag("The folder to write.", "--output", "-o", metavar="DIR")] = Path(
        "fastregions-demo"
    ),
    force: Force = False,
) -> None:
    """Train a small policy on the point mass, map every epoch, and draw what happened."""
    picture, animation, viewer, portrait = outputs = [
        output / name for name in ("regions.png", "regions.gif", "viewer.html", "portrait.png")
    ]
    for path in outputs:
        refuse_existing(path, force)
    if not _train_and_map(TrainConfig(seeds=(0,)), output, MapOptions(), force):
        raise typer.Exit(1)
    with (
        open_maps(run_folder.seed_folder(output, 0) / run_folder.MAPS_FILE) as maps,
        progress_bar("Drawing") as update,
    ):
        for path in outputs:
            clear_leftovers(output, path.name)
        print_table(list(summarize_file(maps, maps.epochs[::10], quick=False)), HEADINGS)
        name, style = "point mass, policy 2x16", MapStyle()
        panels = [
            draw.Panel(maps[0], name, "untrained"),
            draw.Panel(maps[maps.epochs[-1]], name, f"after {maps.epochs[-1]} epochs"),
        ]
        draw.save_figure(draw.map_figure([panels], style), picture)
        images = draw.frames(
            [(name, maps)], maps.epochs, style, Paper(dpi=ANIMATION_DPI), part_of(update, 0, 3)
        )
        draw.write_gif(images, animation, 10)
        write_viewer([Run(name, maps, maps.epochs)], viewer, style, part_of(update, 1, 3))
        rows = run_rows(maps, maps.epochs[::5], POINT_MASS, LoopOptions(), part_of(update, 2, 3))
        print_run(rows[::2])
        loop = control.closed_loop(maps[maps.epochs[-1]].policy, POINT_MASS, maps.window)
        draw.save_figure(draw.portrait_figure(loop, loop.simulate(64), name, style, Paper(), rows), portrait)
    print(*map(printable, outputs), sep="\n")


def study(
    name: Annotated[
        str,
        typer.Argument(
            help=f"{', '.join(SHIPPED)} or all.",
            metavar="NAME|FILE.toml",
        ),
    ],
    output: Annotated[
        Path, flag("The folder for runs, figures and the report.", "--output", "-o", metavar="DIR")
    ],
    workers: Workers,
    seeds: Annotated[str | None, flag("In place of the study's own, like 0-4.")] = None,
    epochs: Annotated[int | None, flag("In place of the study's own.", min=1)] = None,
    keep_maps: Annotated[bool, flag("Also write each seed's maps.h5.", "--keep-maps")] = False,
    force: Annotated[bool, flag("Train again, even what is finished.", "--force")] = False,
) -> None:
    """Train and measure many networks, then report on each finding. Run it again to resume."""
    from ..train.study.study_runner import run_study  # noqa: PLC0415 (the door to matplotlib)

    overrides = {key: given for key, given in (("seeds", seeds), ("epochs", epochs)) if given is not None}
    experiments = load_experiments(name, overrides)
    with progress_bar("Studying") as update:
        verdicts, complete = run_study(experiments, output, keep_maps, workers, force, update)
    headings = {
        "experiment": "experiment",
        "claim": "finding",
        "all": "all seeds",
        "learned": "seeds that learned",
    }
    print_table(verdicts, headings)
    print(printable(output / "report.md"))
    if not complete:
        raise typer.Exit(1)
