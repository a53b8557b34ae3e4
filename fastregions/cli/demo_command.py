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
from ..support.text import Row, printable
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
# The second process imports these while the first one trains.
_LOOP_MODULES = (__name__, "fastregions.draw.portrait", "fastregions.mapping.methods", "scipy.spatial")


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
    with SideWorker(_LOOP_MODULES) as worker:
        train_and_map(TrainConfig(seeds=(0,)), folder, MapOptions(), options.force)
        for path in outputs:
            clear_leftovers(folder, path.name)
        finish_loops = worker.start(_ViewerAndPortrait(maps_file, viewer, portrait))
        with open_maps(maps_file) as maps, progress_bar("Drawing") as update:
            every_tenth = maps.epochs[::10]
            print_table(list(summarize_file(maps, every_tenth, quick=False)), HEADINGS)
            _draw_regions(maps, picture, animation, part_of(update, 0, 2))
            rows = finish_loops(part_of(update, 1, 2))
    print_run([row for row in rows if row["epoch"] in every_tenth])
    for path in outputs:
        print(printable(path))


def _draw_regions(maps: MapFile, picture: Path, animation: Path, progress: Progress) -> None:
    """Draw the regions before and after training, and an animation of every epoch."""
    trained = maps[maps.epochs[-1]]
    before = draw.Panel(maps[0], _TITLE, "untrained")
    after = draw.Panel(trained, _TITLE, f"after {trained.epoch} epochs")
    styles = draw.default_styles([trained])
    draw.save_figure(draw.map_figure([[before, after]], styles), picture)
    frames = draw.animation_frames([(_TITLE, maps)], maps.epochs, styles, Paper(dpi=ANIMATION_DPI), progress)
    draw.write_gif(frames, animation, 10)


@dataclass(frozen=True)
class _ViewerAndPortrait:
    """The task of writing the two outputs that show closed loops."""

    maps_file: Path
    viewer: Path
    portrait: Path

    def run(self, threads: int, progress: Progress = unwatched) -> list[Row]:
        """Returns a row about the equilibrium of every fifth epoch."""
        with open_maps(self.maps_file) as maps:
            trained = maps[maps.epochs[-1]]
            style = draw.default_styles([trained])[0]
            write_viewer([Run(_TITLE, maps, maps.epochs)], self.viewer, style, part_of(progress, 0, 2))
            rows = run_rows(maps, maps.epochs[::5], POINT_MASS, LoopOptions(), part_of(progress, 1, 2))
            loop = control.closed_loop(trained.policy, POINT_MASS, maps.window)
            figure = draw.portrait_figure(loop, loop.simulate(64), _TITLE, MapStyle(), Paper(), rows)
            draw.save_figure(figure, self.portrait)
        return rows
