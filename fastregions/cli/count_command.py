"""`count`."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import mapping
from ..errors import SettingsError, naming
from ..jobs.episode_options import EpisodeOptions
from ..loading.load import announce_assumptions, load
from ..loading.load_options import LoadOptions
from ..loading.names import natural_order
from ..measure.box_counts import box_row, box_visits
from ..policy.policy import Policy
from ..space.box import Box
from ..space.choice import choose_box
from ..support.limits import DESCENTS, MAX_REGIONS
from ..support.notices import each_notice_once
from ..support.option_tables import check_table, option, parse_numbers
from ..support.progress import Progress, part_of
from ..support.threads import thread_count
from .console import Failures, progress_bar
from .flags import Format, OutputFormat, flag
from .terminal_tables import print_rows, print_table

_BOX, _ESTIMATE = "Box", "Estimating"
_HEADINGS = {"source": "checkpoint", "epoch": "epoch", "n_regions": "regions", "estimate": "estimate"}
_HEADINGS |= {"estimate_low": "95% from", "estimate_high": "to", "visited": "visited", "visited_std": "±"}
_HEADINGS |= {"ratio": "ratio", "share_inside": "states in the box"}
_CORNER: dict[str, Any] = {"panel": _BOX, "metavar": "V,V,...", "typed": str, "parse": parse_numbers}
_log = logging.getLogger("fastregions")


@dataclass(frozen=True)
class Counting:
    low: Sequence[float] | None = option(None, "Its low corner; or one number for every axis.", **_CORNER)
    high: Sequence[float] | None = option(
        None, "An axis with the same low and high is held fixed.", **_CORNER
    )
    box: str = option(
        "bounds",
        "Without corners: the observation bounds where finite, or around the visited states.",
        panel=_BOX,
        choices=("bounds", "visited"),
    )
    estimate: bool = option(False, "Estimate the count, with a 95% interval.", panel=_ESTIMATE)
    descents: int = option(
        DESCENTS, "Random descents of the cutting tree.", panel=_ESTIMATE, bounds=(1, 10**8)
    )
    max_regions: int = option(MAX_REGIONS, "To count exactly.", panel="Limits", bounds=(1, math.inf))

    def __post_init__(self) -> None:
        check_table(self)
        if (self.low is None) != (self.high is None) or (self.low and self.box == "visited"):
            raise SettingsError("give the box as both --low and --high, or leave both out.")


def _row(
    policy: Policy, box: Box, counting: Counting, episodes: EpisodeOptions, threads: int, progress: Progress
) -> dict[str, Any]:
    played = episodes.episodes_of(policy)
    if not counting.estimate:
        return box_row(policy, box, played, threads, counting.max_regions, progress)
    found = mapping.estimate_regions(
        policy, box, counting.descents, seed=episodes.seed or 0, threads=threads, progress=progress
    )
    row = dict(zip(("estimate", "estimate_low", "estimate_high"), found))
    return row | box_visits(policy, box, played, found.regions)


def count(
    checkpoints: Annotated[list[Path], typer.Argument(help="Saved policies.", metavar="CHECKPOINT...")],
    counting: Counting,
    episodes: EpisodeOptions,
    options: LoadOptions,
    output_format: OutputFormat = Format.table,
    threads: Annotated[int | None, flag("All cores by default.", min=1)] = None,
) -> None:
    """Count regions exactly in a box of up to six dimensions: a row for each checkpoint."""
    failures, rows, boxes = Failures(), [], dict[int, Box]()
    with each_notice_once(), progress_bar("Counting") as update:
        # Policies with states of one size share the box of the last, so that their counts compare.
        for done, path in enumerate(
            sorted(checkpoints, key=lambda each: natural_order(str(each)), reverse=True)
        ):
            with failures.attempt(path), naming(path):
                policy = episodes.described(load(path, options))
                announce_assumptions(policy)
                if policy.state_dim not in boxes:
                    boxes[policy.state_dim] = _box_for(policy, counting, episodes)
                box, progress = boxes[policy.state_dim], part_of(update, done, len(checkpoints))
                row = {"source": str(path), "epoch": policy.info.epoch}
                row |= _row(policy, box, counting, episodes, thread_count(threads), progress)
                rows.append(row | {"low": list(box.low), "high": list(box.high)})
    if rows and output_format == Format.table:
        print_table(rows[::-1], _HEADINGS)
    elif rows:
        print_rows(rows[::-1], output_format)
    if failures:
        raise typer.Exit(1)


def _box_for(policy: Policy, counting: Counting, episodes: EpisodeOptions) -> Box:
    box, note = choose_box(
        policy, counting.low, counting.high, lambda: episodes.visits_of(policy), counting.box == "visited"
    )
    if note:
        _log.info(
            "Box: %s (%s).",
            ", ".join(f"{low:.4g} .. {high:.4g}" for low, high in zip(box.low, box.high)),
            note,
        )
    return box
