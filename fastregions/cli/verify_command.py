"""`fastregions verify`: prove what a policy can do in a box of states, or find where it does wrong."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from .. import draw, mapping
from ..draw.style import AxisLabels, MapStyle, Paper
from ..errors import SettingsError, naming
from ..jobs.subjects import SavedRun, SubjectOptions, is_map_file, policy_of
from ..mapping.answers import Verdict
from ..policy.info import FileScaling
from ..policy.policy import Policy
from ..space.box import Box, box_or_state
from ..space.real_states import observation_bounds
from ..support.atomic import claim
from ..support.option_tables import OptionTable, option
from ..verification.action_ranges import repertoire
from ..verification.discrete_inputs import possible_boxes
from ..verification.file_conventions import UNITS, raw_box, scaling_in_use
from ..verification.properties import Outcome, Property, check_property, typed_property, vnnlib_property
from .box_options import UNDECIDED_STATUS, BoxOptions, timeout_option
from .common_options import force_option, output_option, threads_option
from .console import progress_bar
from .figure_options import check_figure, is_vector
from .flags import MisuseError
from .verify_report import print_outcome, print_repertoire

_log = logging.getLogger("fastregions")


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(OptionTable):
    never: list[str] | None = option(
        None,
        "What must not occur in the box, such as 'y0 >= 4' or 'push left'. Repeat the flag for several.",
        metavar="CONDITION",
    )
    box_options: BoxOptions
    units: str = option(
        "auto", "For a .nnet file: the units of the box and outputs.", choices=UNITS, panel="Box"
    )
    timeout: float | None = timeout_option()
    output: Path | None = output_option("Draw the slice through a violation.", "FILE.png|svg|pdf", None)
    paper: Paper
    axis_labels: AxisLabels
    subjects: SubjectOptions
    format: str = option("table", "JSON is one object.", choices=("table", "json"))
    threads: int | None = threads_option()
    force: bool = force_option()


def verify_command(
    checkpoint: Annotated[Path, typer.Argument(help="A saved policy, or a map file.", metavar="CHECKPOINT")],
    property_file: Annotated[
        Path | None, typer.Argument(help="A property in VNN-LIB.", metavar="[PROPERTY.vnnlib]")
    ] = None,
    *,
    options: VerifyOptions,
) -> None:
    """Prove that something never occurs in a box of states, or list all that the policy can do there."""
    _check_options(checkpoint, property_file, options)
    policy = _policy_in(checkpoint, options.subjects)
    if property_file:
        verdict = _check(policy, vnnlib_property(property_file, policy, options.units), checkpoint, options)
    else:
        with naming(checkpoint):
            box = _box(policy, options)
            scaling = scaling_in_use(policy, [box], options.units, may_assume_raw=True)
        if options.never:
            verdict = _check(policy, typed_property(options.never, policy, box, scaling), checkpoint, options)
        else:
            verdict = _survey(policy, raw_box(box, scaling), scaling, checkpoint, options)
    if verdict not in (Verdict.FOUND, Verdict.NONE):
        raise typer.Exit(UNDECIDED_STATUS)


def _check_options(checkpoint: Path, property_file: Path | None, options: VerifyOptions) -> None:
    has_corners = options.box_options.low is not None
    if ".vnnlib" in checkpoint.suffixes:
        raise MisuseError("the network comes first, and then its property. Swap the two files.")
    if property_file and (options.never or options.box_options != BoxOptions()):
        if not property_file.exists():
            raise MisuseError(
                f"'{property_file}' is no VNN-LIB file, and belongs to no option.",
                remedy="Put a condition in quotes after --never, and commas between a corner's numbers.",
            )
        raise MisuseError(
            "a VNN-LIB file has its own box and condition.",
            remedy="Leave out --low, --high, --box and --never, or else the file.",
        )
    if property_file and is_map_file(checkpoint):
        raise MisuseError("a map file doesn't record what VNN-LIB calls Y. Give the network's own file.")
    if options.units == "scaled" and not (property_file or has_corners):
        raise MisuseError("--units scaled needs a box in those units. Give --low and --high.")
    if options.output and not (property_file or options.never):
        raise MisuseError("-o draws a violation, so it needs a property. Give --never or a VNN-LIB file.")
    if (options.subjects.has_own_episodes or options.subjects.sets_playing) and (
        property_file or has_corners
    ):
        raise MisuseError(
            "episodes serve only to choose the box, and that was given.",
            remedy="Leave out --trajectories, --episodes and --seed.",
        )
    options.subjects.refuse_unused_loading([checkpoint])
    inputs = [property_file, *options.subjects.files_read([checkpoint])]
    check_figure(
        options.output, "-o FILE.png", inputs, options.force, None, options.paper, options.axis_labels
    )


def _policy_in(checkpoint: Path, options: SubjectOptions) -> Policy:
    with SavedRun([checkpoint], options) as run, naming(checkpoint):
        if len(run.epochs) > 1:
            _log.info("The answer is for the last epoch of %s, which is %s.", checkpoint, run.epochs[-1])
        return options.episode_options.with_env_and_names(policy_of(run[run.epochs[-1]]))


def _box(policy: Policy, options: VerifyOptions) -> Box:
    if options.box_options.low is None:
        # Choosing a box may play episodes, so what can't work is refused first.
        low, high = observation_bounds(policy)
        _require_searchable(
            policy, box_or_state([0.0] * policy.state_dim, (low < high).astype(float).tolist())
        )
    box = options.box_options.box_for(policy, options.subjects.episode_options, hold_discrete=False)
    _require_searchable(policy, box)
    return box


def _require_searchable(policy: Policy, box: Box) -> None:
    has_right_size = len(box.low) == policy.state_dim  # If not, the last line refuses it.
    boxes = possible_boxes(policy, box) if has_right_size else [box]
    if not boxes:
        raise SettingsError(
            "no state of the box has possible values on its one-hot inputs.",
            remedy="Let those axes run from 0 to 1, or hold them at one value, such as 0,1,0.",
        )
    mapping.require_searchable(policy, boxes[0])


def _survey(
    policy: Policy, box: Box, scaling: FileScaling | None, checkpoint: Path, options: VerifyOptions
) -> Verdict:
    with naming(checkpoint), progress_bar("Searching") as update:
        boxes = possible_boxes(policy, box)
        found = repertoire(policy, boxes, options.threads, mapping.deadline_after(options.timeout), update)
    print_repertoire(policy, box, found, scaling, options.format)
    return found.verdict


def _check(policy: Policy, asked: Property, checkpoint: Path, options: VerifyOptions) -> Verdict:
    with naming(checkpoint), progress_bar("Searching") as update:
        for unsafe in asked.unsafe_sets:  # before any time goes into compiling
            mapping.require_searchable(policy, unsafe.box)
        deadline = mapping.deadline_after(options.timeout)
        outcome = check_property(policy, asked.unsafe_sets, options.threads, deadline, update)
    print_outcome(policy, asked, outcome, options.format)
    if options.output and outcome.finding.verdict is Verdict.FOUND:
        _draw(policy, outcome, str(checkpoint), options.output, options)
    elif options.output:
        _log.info("No violation was found, so %s isn't drawn.", options.output)
    return outcome.finding.verdict


def _draw(policy: Policy, outcome: Outcome, name: str, output: Path, options: VerifyOptions) -> None:
    style = MapStyle(axis_labels=options.axis_labels, vector=is_vector(output))
    with claim(output), progress_bar("Drawing") as update:
        draw.save_figure(draw.violation_figure(policy, outcome, name, style, options.paper), output, update)
