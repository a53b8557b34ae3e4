"""The figures of the `control` command: a closed loop's phase portrait, or a control law on its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .. import control, mapping
from ..control.outcomes import TERMINATED, Outcomes
from ..episodes.known_environments import axis_names
from ..episodes.trajectories import Trajectories
from ..errors import SettingsError
from ..regions.region_map import RegionMap
from ..space.window import in_unit_square, pixel_centres, projected_path
from ..support.arrays import Array, grid_points
from ..support.polygons import Polygons
from ..support.text import Row
from .basins import basin_keys, equilibria_text
from .boundary_lines import draw_boundaries
from .captions import plane_text, slice_text, starts_text
from .figure_layout import add_legend, current_axes, label_axes, new_figure, set_caption, set_heading
from .map_images import field_image
from .map_plot import draw_map
from .palettes import named_colormap
from .shapes import add_image, add_swatch, add_union
from .style import MapStyle, Paper, Shading
from .theme import EQUILIBRIUM_FILLS, EXTENT_COLOR, FLAT_RANGE, NO_VALUE_COLOR

if TYPE_CHECKING:
    from ..control.loop import ClosedLoop

# The marker for each `Equilibrium.kind`. Any other kind gets a triangle. The fill shows stability.
_MARKERS = {
    "stable node": "o",
    "unstable node": "o",
    "stable focus": "D",
    "unstable focus": "D",
    "saddle": "X",
    "sliding": "s",
    "line": "P",
    "area": "P",
}
_STABLE_KINDS = ("stable", "stable node", "stable focus")
_HOLDS_GOAL_COLOR = "#ccddaa"
_REACHING_COLOR = "#882255"  # darker than any basin
_FLOW_COLOR = "#27496d"
_FLOW_GRID = 96  # points along each side
_PATH_GRID, _PATH_STEPS = 4, 100  # of the paths that are drawn on a slice
_PATH_LENGTH = 1.0  # in widths of the window. Longer paths would hide the basins.
_SAME_PLACE = 0.01  # Equilibria this close, as a share of the window, share a label.
# By `Outcomes.termination`: what a start does when its episode terminates.
_TERMINATING = {"goal": "reach the goal", "failure": "fail", None: "terminate"}
_SAMPLED_RESOLUTION = 700


def plot_portrait(
    loop: "ClosedLoop", ax: Axes | None = None, *, outcomes: Outcomes | None = None, boundaries: bool = True
) -> Axes:
    """Draw a closed loop's regions, flow, equilibria and basins.

    If the state leaves the window's plane, the flow is shown by a few paths. They and the equilibria are
    drawn at their projections.

    Args:
        loop: From `closed_loop`.
        ax: A matplotlib Axes; the current one by default. Its `legend()` explains the marks.
        outcomes: From `loop.simulate`, which is otherwise run with its defaults.
        boundaries: Draw the boundaries of the policy's regions.

    Returns:
        The Axes.
    """
    if not isinstance(loop, control.ClosedLoop):
        raise SettingsError("plot_portrait takes the result of closed_loop(policy, dynamics, window).")
    if outcomes is not None and not isinstance(outcomes, Outcomes):
        raise SettingsError("outcomes must be the result of loop.simulate().")
    ax = current_axes(ax)
    _draw_basins(ax, loop, outcomes or loop.simulate())
    if boundaries:
        _draw_faint_boundaries(ax, loop)
    if loop.flow.is_slice:
        _draw_paths(ax, loop)
    else:
        _draw_flow(ax, loop)
    _draw_equilibria(ax, loop)
    _finish_panel(ax, loop, equilibria_text(loop))
    return ax


def _finish_panel(ax: Axes, loop: "ClosedLoop", title: str) -> None:
    ax.set(xlim=loop.window.x, ylim=loop.window.y)
    label_axes(ax, axis_names(loop.policy, loop.window))
    set_caption(ax, title)


def _draw_basins(ax: Axes, loop: "ClosedLoop", outcomes: Outcomes) -> None:
    image = np.zeros((*outcomes.basin.shape, 3))
    for key in basin_keys(outcomes):
        image[np.isin(outcomes.basin, key.codes)] = to_rgb(key.color)
        add_swatch(ax, key.color, key.label)
    add_image(ax, image, loop.window)


def _draw_faint_boundaries(ax: Axes, loop: "ClosedLoop") -> None:
    if control.has_exact_law(loop.policy, loop.window):
        region_map = mapping.map_regions(loop.policy, loop.window, None, "exact")
    else:
        region_map = mapping.map_regions(loop.policy, loop.window, _SAMPLED_RESOLUTION, "sample")
    draw_boundaries(ax, region_map, loop.window, by_layer=False, vector=False, opacity=0.35)


def _draw_flow(ax: Axes, loop: "ClosedLoop") -> None:
    """Draw streamlines. The loop's flow works in the unit square, so its moves are scaled to the window."""
    window = loop.window
    centres = pixel_centres((0, 1), _FLOW_GRID)
    moves = field_image(loop.flow.moves, centres, centres)
    moves = np.ma.masked_invalid(moves * np.ptp([window.x, window.y], axis=1))
    x = pixel_centres(window.x, _FLOW_GRID)
    y = pixel_centres(window.y, _FLOW_GRID)
    ax.streamplot(
        x, y, moves[..., 0], moves[..., 1], color=_FLOW_COLOR, linewidth=0.7, arrowsize=0.8, zorder=3
    )


@np.errstate(all="ignore")
def _draw_paths(ax: Axes, loop: "ClosedLoop") -> None:
    """Streamlines would mislead on a slice, since after one step the state is no longer on it."""
    window = loop.window
    starts = grid_points(pixel_centres(window.x, _PATH_GRID), pixel_centres(window.y, _PATH_GRID))
    style: dict[str, Any] = {"color": _FLOW_COLOR, "linestyle": "-", "linewidth": 0.7, "zorder": 3}
    for states in loop.flow.paths(starts, _PATH_STEPS):
        points = projected_path(window, states)
        lengths = np.nancumsum(np.linalg.norm(np.diff(in_unit_square(points, window), axis=0), axis=1))
        ax.plot(*points[: np.sum(lengths < _PATH_LENGTH) + 2].T, marker="o", ms=3, markevery=[0], **style)
    ax.plot([], [], marker="o", ms=3, label="a start and its first steps, projected", **style)


def _projected_parts(loop: "ClosedLoop", parts: Sequence[Array]) -> list[Array]:
    """They are projected together, since on a surface each call is slow."""
    if not parts:
        return []
    return np.split(loop.window.project(np.concatenate(parts)), np.cumsum([len(part) for part in parts])[:-1])


def _draw_equilibria(ax: Axes, loop: "ClosedLoop") -> None:
    for equilibrium in loop.equilibria:
        for corners in _projected_parts(loop, equilibrium.extent):
            if len(corners) > 2:
                ax.fill(*corners.T, color=EQUILIBRIUM_FILLS[None], alpha=0.6, linewidth=0, zorder=4)
            else:
                dot_or_line = "." if len(corners) == 1 else "-"
                ax.plot(*corners.T, dot_or_line, color=EXTENT_COLOR, linewidth=3, ms=3, zorder=4)
        x, y = loop.window.project([equilibrium.state])[0]
        marker = _MARKERS.get(equilibrium.kind, "^")
        fill = EQUILIBRIUM_FILLS[equilibrium.stable]
        ax.plot(x, y, marker, color=fill, mec="black", ms=8, zorder=6, label=equilibrium.kind, clip_on=False)
        if not loop.flow.is_on_window(equilibrium.state):
            label = "off the slice, at its projection"
            ax.plot(x, y, "o", mfc="none", mec="black", mew=0.8, ms=15, zorder=6, label=label, clip_on=False)
    if loop.equilibria:
        _number_places(ax, loop, loop.window.project([equilibrium.state for equilibrium in loop.equilibria]))


def _number_places(ax: Axes, loop: "ClosedLoop", points: Array) -> None:
    """Write each point's number beside it. Points that coincide share one label."""
    scaled = in_unit_square(points, loop.window)
    first_nearby = (abs(scaled[:, None] - scaled).max(axis=2) < _SAME_PLACE).argmax(axis=1)
    for first in np.unique(first_nearby):
        text = ", ".join(map(str, np.flatnonzero(first_nearby == first)))
        ax.annotate(
            text,
            tuple(points[first]),
            (7, 7),
            textcoords="offset points",
            fontsize=9,
            weight="bold",
            zorder=6,
        )


def portrait_figure(
    loop: "ClosedLoop",
    outcomes: Outcomes,
    caption: str,
    style: MapStyle,
    paper: Paper,
    run: Sequence[Row] = (),
    reaching: Polygons | None = None,
    episodes: Trajectories | None = None,
) -> Figure:
    """Draw the portrait, beside the settling time and the return from each start.

    `run` has a `goal_row` for each of several epochs, and adds a row of plots over training. `reaching` holds
    the states that reach a target, which are shaded on the portrait. `episodes` are the map's, from which the
    caption of a slice says how far to trust it.
    """
    columns = 3 if run or outcomes.returns is not None else 2
    figure, grid = new_figure(2 if run else 1, columns, 4.9, 4.2, paper)
    portrait = plot_portrait(loop, grid[0, 0], outcomes=outcomes)
    if reaching is not None:
        add_union(portrait, reaching, np.arange(len(reaching)), facecolor=_REACHING_COLOR, alpha=0.6)
        portrait.plot([], [], "s", color=_REACHING_COLOR, alpha=0.6, ms=9, label="reaches the target")
    _draw_times(grid[0, 1], loop, outcomes, style.shading)
    if outcomes.returns is not None:
        title = f"Return within {outcomes.steps:,} steps"
        _draw_values(grid[0, 2], loop, outcomes.returns, title, Shading(style.shading.cmap or "cividis"))
    elif columns == 3:
        grid[0, 2].set_axis_off()
    if run:
        unit = run[0].get("unit", "epoch")
        _draw_goal_distances(grid[1, 0], run, unit)
        _draw_poles(grid[1, 1], run, unit)
        _draw_basin_shares(grid[1, 2], run, unit)
    for ax in grid[0]:
        label_axes(ax, style.axis_labels.names(loop.policy, loop.window))
    set_heading(figure, paper, caption)
    add_legend(figure, [portrait], _window_note(loop, episodes))
    return figure


def _window_note(loop: "ClosedLoop", episodes: Trajectories | None) -> str:
    if not loop.flow.is_slice:
        return plane_text(loop.policy, loop.window)
    return starts_text(loop.policy, loop.window, episodes)


def _draw_times(ax: Axes, loop: "ClosedLoop", outcomes: Outcomes, shading: Shading) -> None:
    """Draw how long each start takes to settle, or to terminate."""
    has_terminated = outcomes.basin == TERMINATED
    has_settled = np.isfinite(outcomes.time) & ~has_terminated
    terminating = _TERMINATING[outcomes.termination]
    if not has_terminated.any():
        title = "Steps to settle"
    elif not has_settled.any():
        title = f"Steps to {terminating}"
    else:  # A quick fall would otherwise look the same as a quick recovery.
        title = f"Steps to settle or, where hatched, to {terminating}"
        if min(has_terminated.shape) > 1:
            ax.contourf(outcomes.x, outcomes.y, has_terminated, [0.5, 1.5], colors="none", hatches=["///"])
    if np.isnan(outcomes.time).all():
        ax.set_facecolor(NO_VALUE_COLOR)
        _write_across(ax, f"No start settles or terminates\nwithin {outcomes.steps:,} steps")
        _finish_panel(ax, loop, title)
        return
    if np.isnan(outcomes.time).any():
        title += "; grey if it never does"
    _draw_values(ax, loop, outcomes.time, title, shading)


def _draw_values(ax: Axes, loop: "ClosedLoop", values: Array, title: str, shading: Shading) -> None:
    image = add_image(
        ax, values, loop.window, cmap=named_colormap(shading.cmap or "viridis"), clim=shading.clim
    )
    finite = values[np.isfinite(values)]
    if shading.clim or (len(finite) and np.ptp(finite) > FLAT_RANGE * abs(finite).max()):
        ax.figure.colorbar(image, ax=ax, extend="both" if shading.clim else "neither")
    elif len(finite):  # A colour bar would invent a range around the one value.
        where = "from every start" if len(finite) == values.size else "wherever there is colour"
        _write_across(ax, f"{finite[0]:.6g} {where}")
    _finish_panel(ax, loop, title)


def _write_across(ax: Axes, text: str) -> None:
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", fontsize=10, bbox=box)


def _column(run: Sequence[Row], name: str) -> Array:
    """One value of each row, with NaN for None."""
    return np.array([row[name] for row in run], float)


def _draw_goal_distances(ax: Axes, run: Sequence[Row], unit: str) -> None:
    epochs = _column(run, "epoch")
    fills = [EQUILIBRIUM_FILLS[row["kind"] in _STABLE_KINDS] for row in run]
    ax.scatter(epochs, _column(run, "distance"), s=18, c=fills, edgecolors="black", linewidths=0.6)
    holds_goal = [row["holds_goal"] for row in run]
    full_height = ax.get_xaxis_transform()
    ax.fill_between(epochs, 0, 1, holds_goal, color=_HOLDS_GOAL_COLOR, transform=full_height, zorder=0, lw=0)
    ax.set(xlabel=unit, ylabel="its distance from the goal ÷ window", ylim=(0, None))
    ax.set_title(
        "The nearest equilibrium found: filled if stable,\nshaded while it holds the goal", fontsize=10
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_poles(ax: Axes, run: Sequence[Row], unit: str) -> None:
    """Draw each epoch's largest pole and its conjugate."""
    real, imaginary, epochs = (_column(run, name) for name in ("pole_real", "pole_imag", "epoch"))
    dots = ax.scatter(
        np.r_[real, real], np.r_[imaginary, -imaginary], s=14, c=np.r_[epochs, epochs], zorder=3
    )
    # The view holds the poles and the point 1. It is fixed before the circle is drawn, which would widen it.
    if np.isfinite(real).any():
        ax.update_datalim([[1, 0]])
    ax.autoscale_view()
    ax.set_autoscale_on(False)
    angles = np.linspace(-np.pi, np.pi, 2001)
    ax.plot(np.cos(angles), np.sin(angles), color="#777777", linewidth=0.8)
    ax.figure.colorbar(dots, ax=ax, label=unit, ticks=MaxNLocator(integer=True))
    ax.set(xlabel="real part", ylabel="imaginary part")
    ax.set_title("Its largest poles, and the unit circle", fontsize=10)


def _draw_basin_shares(ax: Axes, run: Sequence[Row], unit: str) -> None:
    """Draw the share of starts that reach the equilibrium; or, if episodes can end, the share that end."""
    ended = _column(run, "ended")
    episodes_end = np.isfinite(ended).any()
    ax.plot(_column(run, "epoch"), np.nan_to_num(ended) if episodes_end else _column(run, "basin"), ".-")
    ax.set(xlabel=unit, ylabel="share of the window", ylim=(-0.02, 1.02))
    ax.set_title(
        f"Starts that {_TERMINATING[run[0]['termination']]}" if episodes_end else "Its basin", fontsize=10
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def law_figure(
    region_map: RegionMap, caption: str, steepest: Array | None, style: MapStyle, paper: Paper
) -> Figure:
    """Draw the action and its gain. `steepest` is the state with the greatest gain, if that is known."""
    head = region_map.policy.head
    has_gain = head.rule.slope is not None
    figure, (axes,) = new_figure(1, 2 if has_gain else 1, 5.4, 4.6, paper)
    style = replace(style, color="action", trajectories=False)
    draw_map(region_map, axes[0], replace(style, saturation=head.saturates, decisions=head.discrete))
    set_caption(axes[0], axes[0].get_title())
    if has_gain:
        gain_style = replace(style, color="action-gain", boundaries=False, shading=Shading())
        draw_map(region_map, axes[1], gain_style).set_title("")
    if steepest is not None:
        x, y = region_map.window.project([steepest])[0]
        if region_map.window.is_line:  # There, the mark goes on the first action's curve.
            y = region_map.policy.act([steepest])[0, 0]
        axes[1].plot(x, y, "o", mfc="none", mec="#00d5ff", mew=1.5, ms=11, label="steepest", clip_on=False)
    set_heading(figure, paper, caption)
    add_legend(figure, list(axes), slice_text(region_map))
    return figure
