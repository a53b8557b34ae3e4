"""`fastregions demo`: train, map and draw one small policy, with no input from the user."""

from dataclasses import dataclass
from pathlib import Path

from .. import control, draw
from ..draw.style import ANIMATION_DPI, MapStyle, Paper
from ..episodes.point_mass import POINT_MASS
from ..jobs.map_options import MapOptions
from ..jobs.side_worker import SideWorker
from ..measure.measure_table import HEADINGS
from ..measure.summary import summarize_file
from ..store.reader import MapFile, open_maps
from ..support.atomic import clear_leftovers
from ..support.option_tables import OptionTable
from ..support.progress import Progress, part_of, unwatched
from ..support.text import printable
from ..train.config import TrainConfig
from ..train.run_folder import MAPS_FILE, seed_folder
from ..viewer.page import Run, write_viewer
from .common_options import check_outputs, force_option, output_option
from .console import progress_bar
from .control_report import print_run, run_rows
from .dynamics_options import LoopOptions
from .terminal_tables import print_table
from .train_command import train_and_map

_TITLE = "point mass, policy 2x16"
_DRAWING_MODULES = (__name__, "fastregions.draw.animation", "fastregions.mapping.methods")


@dataclass(frozen=True, kw_only=True)
class DemoOptions(OptionTable):
    output: Path = output_option("The folder to write.", "DIR", Path("fastregions-demo"))
    force: bool = force_option()


def demo_command(options: DemoOptions) -> None:
    """Train a small policy on the point mass, map every epoch, and draw what happened."""
    folder = options.output
    outputs = [folder / name for name in ("regions.png", "regions.gif", "viewer.html", "portrait.png")]
    picture, animation, viewer, portrait = outputs
    check_outputs(outputs, [], options.force)
    maps_file = seed_folder(folder, 0) / MAPS_FILE
    with SideWorker(_DRAWING_MODULES) as worker:
        train_and_map(TrainConfig(seeds=(0,)), folder, MapOptions(), options.force)
        for path in outputs:
            clear_leftovers(folder, path.name)
        with (
            progress_bar("Drawing") as update,
            worker.running(_RegionPictures(maps_file, picture, animation), part_of(update, 2, 3)),
            open_maps(maps_file) as maps,
        ):
            print_table(list(summarize_file(maps, maps.epochs[::10], quick=False)), HEADINGS)
            style = draw.default_styles([maps[maps.epochs[-1]]])[0]
            write_viewer([Run(_TITLE, maps, maps.epochs)], viewer, style, part_of(update, 0, 3))
            _report_closed_loops(maps, portrait, part_of(update, 1, 3))
    for path in outputs:
        print(printable(path))


@dataclass(frozen=True)
class _RegionPictures:
    """The task of drawing the regions before and after training, and an animation of every epoch."""

    maps_file: Path
    picture: Path
    animation: Path

    def run(self, threads: int, progress: Progress = unwatched) -> None:
        with open_maps(self.maps_file) as maps:
            trained = maps[maps.epochs[-1]]
            before = draw.Panel(maps[0], _TITLE, "untrained")
            after = draw.Panel(trained, _TITLE, f"after {trained.epoch} epochs")
            styles = draw.default_styles([trained])
            draw.save_figure(draw.map_figure([[before, after]], styles), self.picture)
            paper = Paper(dpi=ANIMATION_DPI)
            frames = draw.animation_frames([(_TITLE, maps)], maps.epochs, styles, paper, progress)
            draw.write_gif(frames, self.animation, 10)


def _report_closed_loops(maps: MapFile, portrait: Path, progress: Progress) -> None:
    """Print how the equilibrium moved in training, and draw the trained policy's phase portrait."""
    every_fifth, every_tenth = maps.epochs[::5], maps.epochs[::10]
    rows = run_rows(maps, every_fifth, POINT_MASS, LoopOptions(), progress)
    print_run([row for row in rows if row["epoch"] in every_tenth])
    loop = control.closed_loop(maps[maps.epochs[-1]].policy, POINT_MASS, maps.window)
    figure = draw.portrait_figure(loop, loop.simulate(64), _TITLE, MapStyle(), Paper(), rows)
    draw.save_figure(figure, portrait)
