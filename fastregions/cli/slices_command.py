"""`slices`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from .. import draw, mapping
from ..draw.modes import MODES
from ..draw.style import MapStyle, Paper, Shading
from ..episodes.known_environments import warn_of_impossible_states
from ..episodes.trajectories import Trajectories
from ..errors import SettingsError, naming
from ..jobs.episode_options import EpisodeOptions, visits_in
from ..loading.load import announce_assumptions, files_of, load
from ..loading.load_options import LoadOptions
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.choice import parse_at, visited_state
from ..space.importance import rank_axes
from ..space.window import Window, range_around, require_fit
from ..support.atomic import claim
from ..support.notices import each_notice_once
from ..support.option_tables import check_table, option
from ..support.progress import Progress, part_of
from ..support.text import printable
from .console import progress_bar
from .flags import FIGURE_SUFFIXES, Force, check_output, flag

_PIXELS = 768  # of a sampled panel


@dataclass(frozen=True)
class Slices:
    top: int = option(4, "How many of the axes that matter most.", bounds=(2, 8))
    at: int | str | Sequence[float] | None = option(
        None,
        "The state that all pass through.",
        metavar="V,V,...|visited|STEP",
        typed=str,
        parse=parse_at,
        shown="visited",
    )
    color: str = option("action", "What the colours show.", choices=tuple(MODES))
    component: int = option(0, "Which of several actions to show.", bounds=(0, math.inf))

    def __post_init__(self) -> None:
        check_table(self)


def slices(
    checkpoint: Annotated[Path, typer.Argument(help="A saved policy.")],
    output: Annotated[Path, flag("PNG, SVG or PDF, by suffix.", "--output", "-o", metavar="OUT")],
    wanted: Slices,
    episodes: EpisodeOptions,
    options: LoadOptions,
    paper: Paper,
    shading: Shading,
    force: Force = False,
) -> None:
    """Draw the slices through one state, for every pair of the axes that move the action most."""
    given = (episodes.trajectories, options.normalizer, options.check)
    check_output(output, FIGURE_SUFFIXES, chain(files_of(checkpoint), filter(None, given)), force)
    policy = load(checkpoint, options)
    announce_assumptions(policy)
    with claim(output), naming(checkpoint), each_notice_once(), progress_bar("Drawing") as update:
        policy = episodes.described(policy)
        if (played := episodes.episodes_of(policy)) is None:
            raise SettingsError(
                "slices needs episodes, to rank the axes. Give --env ID or --trajectories FILE."
            )
        maps = _map_pairs(policy, played, wanted, part_of(update, 0, 2))
        style = MapStyle(
            wanted.color, wanted.component, shading=shading, vector=output.suffix.lower() != ".png"
        )
        draw.save_figure(
            draw.slices_figure(maps, str(checkpoint), style, paper, part_of(update, 1, 2)), output
        )
    print(printable(output))


def _map_pairs(policy: Policy, played: Trajectories, wanted: Slices, progress: Progress) -> list[RegionMap]:
    """Each axis spans its visited values."""
    at = "visited" if wanted.at is None else wanted.at
    state = visited_state(visits_in(played), at).tolist() if isinstance(at, int | str) else at
    require_fit(Window((0, 1), (0, 1), at=state), policy.state_dim)
    ranges = [range_around(values) for values in np.vstack([played.states, state]).T]
    pairs, maps = list(combinations(list(rank_axes(policy, played))[: wanted.top], 2)), []
    for across, up in pairs:
        window = Window(ranges[across], ranges[up], (across, up), state)
        warn_of_impossible_states(policy, window)
        maps.append(mapping.map_regions(policy, window, None if policy.piecewise_linear else _PIXELS))
        maps[-1].trajectories = played
        progress(len(maps) / len(pairs))
    return maps
