"""Groups of options that several commands share."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import FastRegionsError
from ..limits import MAX_CHECKPOINT_BYTES, MAX_REGIONS, MAX_SIDE

if TYPE_CHECKING:
    from ..batching.options import MapOptions
    from ..loading.options import LoadOptions

Command = Callable[..., None]
Method = StrEnum("Method", ["auto", "exact", "sample"])
Format = StrEnum("Format", ["table", "csv", "json"])
HeadKind = StrEnum("HeadKind", ["linear", "clip", "tanh", "argmax", "softmax", "binary"])


class MisuseError(FastRegionsError):
    """The command line itself is wrong, which is exit status 2."""


@contextmanager
def checking_options() -> Iterator[None]:
    try:
        yield
    except FastRegionsError as error:
        raise MisuseError(str(error)) from None


def option(text: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


Force = Annotated[bool, option("Replace existing output.", "--force")]
OutputFormat = Annotated[Format, option("CSV and JSON hold every measure.", "--format")]
Jobs = Annotated[int | None, option("Cores to use; all by default.", min=1)]
Scheduler = Annotated[str | None, option("Run on this Dask scheduler instead.", metavar="ADDRESS")]
ResolutionText = Annotated[str, option("Pixels: N, WxH, or none.", metavar="N|WxH")]
Pair = tuple[float, float] | None


def with_options(name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the options of `build`, whose result it gets as the argument `name`."""

    def decorate(command: Command) -> Command:
        shared = inspect.signature(build).parameters
        own = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.name != name
        ]

        @wraps(command)
        def run(**given: Any) -> Any:
            with checking_options():
                built = build(**{key: given.pop(key) for key in shared})
            return command(**given, **{name: built})

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in [*own, *shared.values()]
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise MisuseError(
            f"{flag} takes numbers with commas between them, like 1.25,0,0; not '{text}'."
        ) from None


def parse_resolution(text: str) -> tuple[int, int] | None:
    if text.lower() == "none":
        return None
    if not (found := re.fullmatch(r"(-?\d{1,18})(?:[xX×](-?\d{1,18}))?", text.strip())):
        raise MisuseError(f"the resolution '{text}' isn't a size. Write it like 4096 or 1920x1080, or none.")
    return int(found[1]), int(found[2] or found[1])


_LOAD, _WINDOW, _EPISODES, _LIMITS = "What the file doesn't record", "Window", "Episodes", "Limits"


def load_options(
    activation: Annotated[
        str | None, option("relu, leaky_relu[:SLOPE], tanh, elu, silu, gelu.", panel=_LOAD, metavar="NAME")
    ] = None,
    network: Annotated[
        str | None, option("Which of several networks to take.", panel=_LOAD, metavar="NAME")
    ] = None,
    head: Annotated[HeadKind | None, option("How outputs become actions.", panel=_LOAD)] = None,
    action_bounds: Annotated[
        tuple[str, str] | None, option("Each a number, or V,V,...", panel=_LOAD, metavar="LOW HIGH")
    ] = None,
    normalizer: Annotated[
        Path | None, option("VecNormalize pickle, npz or JSON.", panel=_LOAD, metavar="FILE")
    ] = None,
    no_normalizer: Annotated[
        bool, option("Map in the network's own units.", "--no-normalizer", panel=_LOAD)
    ] = False,
    max_bytes: Annotated[
        int, option("Unpacked size of a checkpoint.", panel=_LIMITS, min=1)
    ] = MAX_CHECKPOINT_BYTES,
) -> "LoadOptions":
    from ..loading.options import LoadOptions

    if normalizer and no_normalizer:
        raise MisuseError("--normalizer and --no-normalizer contradict each other. Use one.")
    bounds = action_bounds and (
        numbers(action_bounds[0], "--action-bounds"),
        numbers(action_bounds[1], "--action-bounds"),
    )
    return LoadOptions(
        activation, network, head and head.value, bounds, False if no_normalizer else normalizer, max_bytes
    )


def _map_options(
    load: "LoadOptions",
    resolution: ResolutionText = "1024",
    method: Annotated[Method, option("auto is exact for ReLU networks, else sample.")] = Method.auto,
    x: Annotated[Pair, option("Range of the horizontal axis.", "--x", panel=_WINDOW, metavar="LO HI")] = None,
    y: Annotated[Pair, option("Range of the vertical axis.", "--y", panel=_WINDOW, metavar="LO HI")] = None,
    axes: Annotated[
        tuple[int, int] | None, option("The two state axes, from 0.", panel=_WINDOW, metavar="I J")
    ] = None,
    at: Annotated[
        str | None, option("The state at which to hold the others.", panel=_WINDOW, metavar="V,V,...")
    ] = None,
    through: Annotated[
        tuple[str, str, str] | None, option("The plane through three states.", panel=_WINDOW, metavar="A B C")
    ] = None,
    principal: Annotated[
        bool, option("The principal plane of the episodes.", "--principal", panel=_WINDOW)
    ] = False,
    env: Annotated[
        str | None, option("Play episodes in this Gymnasium environment.", panel=_EPISODES, metavar="ID")
    ] = None,
    episodes: Annotated[int, option("Sampled episodes to play.", panel=_EPISODES, min=0)] = 10,
    trajectories: Annotated[
        Path | None, option("Your own episodes: npy, npz or CSV.", panel=_EPISODES, metavar="FILE")
    ] = None,
    max_regions: Annotated[int, option("Exact regions in a map.", panel=_LIMITS, min=1)] = MAX_REGIONS,
    max_side: Annotated[int, option("Pixels a side.", panel=_LIMITS, min=1)] = MAX_SIDE,
) -> "MapOptions":
    from ..batching.options import MapOptions
    from ..window import Window

    return MapOptions(
        window=through and Window.through(*(numbers(state, "--through") for state in through)),
        x=x,
        y=y,
        axes=axes,
        at=None if at is None else numbers(at, "--at"),
        principal=principal,
        resolution=parse_resolution(resolution),
        method=method.value,
        env=env,
        episodes=episodes,
        trajectories=trajectories,
        load=load,
        max_regions=max_regions,
        max_side=max_side,
    )


map_options: Callable[..., Any] = with_options("load", load_options)(_map_options)  # type: ignore[arg-type]
