"""`inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import naming
from ..jobs.episode_options import EpisodeOptions
from ..jobs.policy_facts import facts_of, facts_on_states
from ..loading.load import load
from ..loading.load_options import LoadOptions
from ..measure.layer_activity import LayerOptions
from ..support.text import printable
from .flags import Format, OutputFormat
from .terminal_tables import print_rows


def inspect(
    checkpoint: Annotated[Path, typer.Argument(help="A saved policy.")],
    options: LoadOptions,
    episodes: EpisodeOptions,
    layer_options: LayerOptions,
    output_format: OutputFormat = Format.table,
) -> None:
    """Show what a checkpoint holds, how each part was determined, and what is assumed.

    With episodes, also rank the state's axes by how much they move the action, and measure each layer.
    """
    policy = load(checkpoint, options)
    with naming(checkpoint):
        policy = episodes.described(policy)
        visits = episodes.visits_of(policy) if episodes.env or episodes.trajectories else None
        facts = facts_of(policy, visits) + (
            facts_on_states(policy, visits.states, layer_options) if visits else []
        )
    if output_format != Format.table:
        print_rows([dict(zip(("part", "value", "from"), fact)) for fact in facts], output_format)
        return
    for part, value, evidence in facts:
        print(f"{part:<12}{printable(value)}")
        if evidence:
            print(f"{'':<12}  from: {printable(evidence)}")
