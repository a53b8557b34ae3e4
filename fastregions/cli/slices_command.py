"""`fastregions slices`: map and draw the planes through one state, along the axes that matter most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path

import numpy as np

from .. import draw, mapping
from ..draw.color_modes import MODES
from ..draw.style import MapStyle, Paper, Shading
from ..episodes.known_environments import warn_of_impossible_states
from ..episodes.trajectories import Trajectories
from ..errors import SettingsError, naming
from ..jobs.episode_options import EpisodeOptions, visits_in
from ..jobs.map_options import files_named_in
from ..loading.load import announce_assumptions, files_of, load
from ..loading.load_options import LoadOptions
from ..policy.policy import Policy
from ..regions.region_map import RegionMap
from ..space.importance import rank_axes
from ..space.window import Window, range_around, require_fit
from ..space.window_choice import visited_state
from ..space.window_request import parse_at
from ..support.atomic import claim
from ..support.notices import each_notice_once
from ..support.option_tables import OptionTable, option
from ..support.progress import Progress, part_of
from ..support.text import printable
from .common_options import CheckpointArgument, check_outputs, force_option, output_option
from .console import progress_bar
from .figure_options import FIGURE_SUFFIXES, is_vector

_SAMPLED_SIDE = 768  # the pixels a side of a panel that can't be cut exactly


@dataclass(frozen=True, kw_only=True)
class SlicesOptions(OptionTable):
    output: Path = output_option("PNG, SVG or PDF, by suffix.", "OUT")
    top: int = option(4, "How many of the axes that matter most.", bounds=(2, 8))
    at: int | str | Sequence[float] = option(
        "visited",
        "The state that all pass through.",
        metavar="V,V,...|visited|STEP",
        flag_type=str,
        parse=parse_at,
    )
    color: str = option("action", "What the colours show.", choices=tuple(MODES))
    component: int = option(0, "Which of several actions to show.", bounds=(0, math.inf))
    episode_options: EpisodeOptions
    load: LoadOptions
    paper: Paper
    shading: Shading
    force: bool = force_option()


def slices_command(checkpoint: CheckpointArgument, options: SlicesOptions) -> None:
    """Draw the slices through one state, for every pair of the axes that move the action most."""
    output = options.output
    inputs = chain(files_of(checkpoint), files_named_in(options.episode_options, options.load))
    check_outputs([output], inputs, options.force, FIGURE_SUFFIXES)
    policy = load(checkpoint, options.load)
    announce_assumptions(policy)
    with claim(output), naming(checkpoint), each_notice_once(), progress_bar("Drawing") as update:
        policy = options.episode_options.with_env_and_names(policy)
        episodes = options.episode_options.episodes_of(policy)
        if episodes is None:
            raise SettingsError(
                "slices needs episodes, to rank the axes. Give --env ID or --trajectories FILE."
            )
        maps = _map_pairs(policy, episodes, options, part_of(update, 0, 2))
        style = MapStyle(options.color, options.component, shading=options.shading, vector=is_vector(output))
        figure = draw.slices_figure(maps, str(checkpoint), style, options.paper, part_of(update, 1, 2))
        draw.save_figure(figure, output)
    print(printable(output))


def _map_pairs(
    policy: Policy, episodes: Trajectories, options: SlicesOptions, progress: Progress
) -> list[RegionMap]:
    """A map for each pair of the top axes. Each axis spans its visited values."""
    state = options.at
    if isinstance(state, int | str):
        state = list(map(float, visited_state(visits_in(episodes), state)))
    require_fit(Window((0, 1), (0, 1), at=state), policy.state_dim)
    ranges = [range_around(values) for values in np.vstack([episodes.states, state]).T]
    top_axes = list(rank_axes(policy, episodes))[: options.top]
    pairs = list(combinations(top_axes, 2))
    maps = []
    for across, up in pairs:
        window = Window(ranges[across], ranges[up], (across, up), state)
        warn_of_impossible_states(policy, window)
        region_map = mapping.map_regions(policy, window, None if policy.piecewise_linear else _SAMPLED_SIDE)
        region_map.trajectories = episodes
        maps.append(region_map)
        progress(len(maps) / len(pairs))
    return maps
