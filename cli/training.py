"""`train`, `demo` and `study`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..text import printable
from .console import print_table, progress_bar
from .mapping import print_mapped
from .options import (
    Force,
    Jobs,
    ResolutionText,
    Scheduler,
    checking_options,
    option,
    parse_resolution,
    with_options,
)
from .statistics import HEADINGS

if TYPE_CHECKING:
    from ..batching.options import MapOptions
    from ..train.config import TrainConfig
    from ..train.ppo import Trainer

_PPO = "PPO"
_log = logging.getLogger("fastregions")


def _train_config(
    config: Annotated[Path | None, option("Settings in TOML; flags override them.", metavar="FILE")] = None,
    env: Annotated[str | None, option("A Gymnasium id; the point mass by default.", metavar="ID")] = None,
    policy: Annotated[
        str | None, option("Hidden layers, like 32,2,2.", metavar="SHAPE", show_default="2x16")
    ] = None,
    value: Annotated[
        str | None, option("Those of the value network.", metavar="SHAPE", show_default="2x64")
    ] = None,
    head: Annotated[
        str | None, option("gaussian, state-gaussian, either after tanh-, or softmax.", show_default="auto")
    ] = None,
    epochs: Annotated[int | None, option("Epochs to train.", show_default="100")] = None,
    seeds: Annotated[str | None, option("Like 3, 0-4 or 0,2,5.", show_default="0-4")] = None,
    start_noise: Annotated[
        bool | None, option("Vary the point mass's start.", "--start-noise/--no-start-noise")
    ] = None,
    rollouts: Annotated[int | None, option("Environments per seed.", panel=_PPO, show_default="16")] = None,
    steps: Annotated[
        int | None, option("Steps per rollout and epoch.", panel=_PPO, show_default="250")
    ] = None,
    passes: Annotated[
        int | None, option("Passes over an epoch's steps.", panel=_PPO, show_default="4")
    ] = None,
    minibatch: Annotated[int | None, option("Steps per update.", panel=_PPO, show_default="500")] = None,
    learning_rate: Annotated[
        float | None, option("Falls linearly to 0.", panel=_PPO, show_default="0.003")
    ] = None,
    gamma: Annotated[float | None, option("Discount.", panel=_PPO, show_default="0.99")] = None,
    gae_lambda: Annotated[float | None, option("GAE's lambda.", panel=_PPO, show_default="0.95")] = None,
    clip: Annotated[float | None, option("Of the probability ratio.", panel=_PPO, show_default="0.2")] = None,
    entropy: Annotated[
        float | None, option("Weight of the entropy bonus.", panel=_PPO, show_default="0")
    ] = None,
    value_weight: Annotated[
        float | None, option("Weight of the value loss.", panel=_PPO, show_default="0.5")
    ] = None,
    max_grad_norm: Annotated[float | None, option("Per seed.", panel=_PPO, show_default="0.5")] = None,
    log_std: Annotated[float | None, option("At the start.", panel=_PPO, show_default="0")] = None,
    reward_shift: Annotated[
        float | None, option("Added to rewards.", panel=_PPO, show_default="0; point mass -1")
    ] = None,
    reward_scale: Annotated[
        float | None, option("Then multiplies them.", panel=_PPO, show_default="1 - gamma; point mass 0.1")
    ] = None,
) -> "TrainConfig":
    flags = {name: given for name, given in locals().items() if given is not None and name != "config"}
    from dataclasses import fields

    from ..errors import naming
    from ..train.config import TrainConfig, known_keys, read_toml

    settings: dict[str, Any] = {}
    if config:
        with naming(config):
            settings = known_keys(read_toml(config), [entry.name for entry in fields(TrainConfig)])
            TrainConfig(**settings | {"env": env} if env else settings)
    return TrainConfig(**settings | flags)


def _train_and_map(config: "TrainConfig", folder: Path, options: "MapOptions | None", force: bool) -> bool:
    """Returns whether every seed came through."""
    import numpy as np

    from ..train.run import map_run, train

    with progress_bar("Training") as update:

        def show(trainer: "Trainer") -> None:
            returns = trainer.log[trainer.epoch - 1, :, 0]
            mean = f", return {np.nanmean(returns):,.0f}" if np.isfinite(returns).any() else ""
            update(trainer.epoch / config.epochs, f"epoch {trainer.epoch}{mean}")

        diverged = train(config, folder, force, show)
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
        files = map_run(config, folder, options, update)
    for rows in files:
        # One line per cause: a fault of the file itself fails every epoch alike.
        for cause, source in {row["error"]: row["source"] for row in rows if row["error"]}.items():
            cause = cause.replace("Use --force", f"Use `map {folder} --force`")
            _log.error("%s", cause if cause.startswith(str(folder)) else f"{source}: {cause}")
        if mapped := [row for row in rows if row["status"] != "failed"]:
            print_mapped(mapped)
    return not diverged and all(row["status"] != "failed" for rows in files for row in rows)


@with_options("settings", _train_config)
def train(
    output: Annotated[Path, option("The run's folder.", "--output", "-o", metavar="DIR")],
    settings: "TrainConfig",
    resolution: ResolutionText = "1024",
    maps: Annotated[bool, option("Map every epoch afterwards.", "--maps/--no-maps")] = True,
    force: Annotated[bool, option("Discard the run in the folder and start afresh.", "--force")] = False,
) -> None:
    """Train policies with PPO, and map every epoch. Run it again to resume."""
    from ..batching.options import MapOptions

    with checking_options():
        options = MapOptions(resolution=parse_resolution(resolution))
    if not _train_and_map(settings, output, options if maps else None, force):
        raise typer.Exit(1)


def demo(
    output: Annotated[Path, option("The folder to write.", "--output", "-o", metavar="DIR")] = Path(
        "fastregions-demo"
    ),
    force: Force = False,
) -> None:
    """Train a small policy on the point mass, map every epoch, and draw what happened."""
    from ..batching.options import MapOptions
    from ..draw.animation import frames, write_gif
    from ..draw.figures import Panel, map_figure, save_figure
    from ..draw.viewer import write_viewer
    from ..measure.summary import summarize_file
    from ..store.atomic import refuse_existing
    from ..store.reader import open_maps
    from ..train.config import TrainConfig
    from ..train.run import MAPS_FILE, seed_folder

    picture, animation, viewer = outputs = [
        output / name for name in ("regions.png", "regions.gif", "viewer.html")
    ]
    for path in outputs:
        refuse_existing(path, force)
    if not _train_and_map(TrainConfig(seeds=(0,)), output, MapOptions(), force):
        raise typer.Exit(1)
    with open_maps(seed_folder(output, 0) / MAPS_FILE) as maps, progress_bar("Drawing") as update:
        print_table(list(summarize_file(maps, maps.epochs[::10], quick=False)), HEADINGS)
        panels = [
            Panel(maps[0], "untrained"),
            Panel(maps[maps.epochs[-1]], f"after {maps.epochs[-1]} epochs"),
        ]
        save_figure(map_figure([panels], {}), picture)
        name = "point mass, policy 2x16"
        write_gif(frames([(name, maps)], maps.epochs, {}, lambda done: update(0.7 * done)), animation, 10)
        write_viewer([(name, maps, maps.epochs)], viewer, progress=lambda done: update(0.7 + 0.3 * done))
    print(*map(printable, outputs), sep="\n")


def study(
    name: Annotated[
        str,
        typer.Argument(
            help="gallery, fixed-units, fixed-params, narrow-layers, value-net, higher-dim or all.",
            metavar="NAME|FILE.toml",
        ),
    ],
    output: Annotated[
        Path, option("The folder for runs, figures and the report.", "--output", "-o", metavar="DIR")
    ],
    seeds: Annotated[str | None, option("In place of the study's own, like 0-4.")] = None,
    epochs: Annotated[int | None, option("In place of the study's own.", min=1)] = None,
    keep_maps: Annotated[bool, option("Also write each seed's maps.h5.", "--keep-maps")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Annotated[bool, option("Train again, even what is finished.", "--force")] = False,
) -> None:
    """Train and measure many networks, then report on each finding. Run it again to resume."""
    from ..train.study.plan import load_experiments
    from ..train.study.run import run_study

    overrides = {key: given for key, given in (("seeds", seeds), ("epochs", epochs)) if given is not None}
    experiments = load_experiments(name, overrides)
    with progress_bar("Studying") as update:
        verdicts, complete = run_study(experiments, output, keep_maps, jobs, scheduler, force, update)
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
