"""A closed loop's phase portrait, and how it changes over a run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .. import control, mapping
from ..control.outcomes import Outcomes
from ..errors import SettingsError
from ..regions.polygons import Polygons
from ..regions.region_map import RegionMap
from ..space.window import pixel_centres
from ..support.text import Row
from .basins import basin_keys
from .captions import slice_text
from .figure_layout import add_legend, literal, new_figure, set_caption
from .map_panels import name_panels
from .map_plot import current_axes, draw_map
from .overlays import draw_boundaries
from .palettes import named_colormap
from .shapes import add_union
from .style import AxisLabels, MapStyle, Paper, Shading

if TYPE_CHECKING:
    from ..control.loop import ClosedLoop

# A kind's last word: its marker. The fill shows stability.
_MARKERS = {"node": "o", "focus": "D", "saddle": "X", "sliding": "s", "line": "P", "area": "P"}
_FILLS = {True: "black", False: "white", None: "#9a9a9a"}
_HOLDING = "#ccddaa"
_REACHING = "#882255"  # darker than any basin
_FLOW_SIDE = 96


def plot_portrait(
    loop: "ClosedLoop", ax: Axes | None = None, *, outcomes: Outcomes | None = None, boundaries: bool = True
) -> Axes:
    """Draw a closed loop's regions, flow, equilibria and basins.

    Args:
        loop: From `closed_loop`.
        ax: A matplotlib Axes; the current one by default. Its `legend()` explains the marks.
        outcomes: From `loop.simulate`, which is otherwise run with its defaults.
        boundaries: Draw those of the policy's regions.

    Returns:
        The Axes.
    """
    if not isinstance(loop, control.ClosedLoop):
        raise SettingsError("plot_portrait takes the result of closed_loop(policy, dynamics, window).")
    ax, window = current_axes(ax), loop.window
    _draw_basins(ax, loop, outcomes or loop.simulate())
    if boundaries:
        is_exact = control.has_exact_law(loop.policy, window)
        region_map = mapping.map_regions(
            loop.policy, window, None if is_exact else 700, "exact" if is_exact else "sample"
        )
        draw_boundaries(ax, region_map, window, by_layer=False, vector=False)
        for lines in ax.collections:
            lines.set_alpha(0.35 * (lines.get_alpha() or 1))
    _draw_flow(ax, loop)
    _draw_equilibria(ax, loop)
    count, how = len(loop.equilibria), "exact" if loop.exact else "found numerically"
    _frame(ax, loop, f"{count} {'equilibrium' if count == 1 else 'equilibria'}, {how}")
    return ax


def _frame(ax: Axes, loop: "ClosedLoop", title: str) -> None:
    names = AxisLabels().names(loop.policy, loop.window)
    ax.set(xlim=loop.window.x, ylim=loop.window.y, xlabel=literal(names[0]), ylabel=literal(names[1]))
    ax.set_title(title, fontsize=10)


def _show(ax: Axes, loop: "ClosedLoop", image: Any, **style: Any) -> Any:
    extent = (*loop.window.x, *loop.window.y)
    return ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest", **style)


def _draw_basins(ax: Axes, loop: "ClosedLoop", outcomes: Outcomes) -> None:
    image = np.zeros((*outcomes.basin.shape, 3))
    for key in basin_keys(outcomes):
        image[np.isin(outcomes.basin, key.codes)] = to_rgb(key.color)
        ax.plot([], [], "s", color=key.color, ms=9, mec="#777777", mew=0.5, label=key.label)
    _show(ax, loop, image)


def _draw_flow(ax: Axes, loop: "ClosedLoop") -> None:
    window, shares = loop.window, pixel_centres((0, 1), _FLOW_SIDE)
    moves = loop.flow.moves(np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2))
    moves = np.ma.masked_invalid(moves * np.ptp([window.x, window.y], axis=1))
    x, y = (pixel_centres(bounds, _FLOW_SIDE) for bounds in (window.x, window.y))
    across, up = moves.T.reshape(2, _FLOW_SIDE, -1)
    ax.streamplot(x, y, across, up, color="#27496d", linewidth=0.7, arrowsize=0.8, zorder=3)


def _draw_equilibria(ax: Axes, loop: "ClosedLoop") -> None:
    for number, each in enumerate(loop.equilibria):
        for shape in map(loop.window.project, each.extent):
            if len(shape) > 2:
                ax.fill(*shape.T, color=_FILLS[None], alpha=0.6, linewidth=0, zorder=4)
            else:
                ax.plot(*shape.T, ".-"[len(shape) - 1], color="#555555", linewidth=3, ms=3, zorder=4)
        (point,), marker = loop.window.project(each.state[None]), _MARKERS.get(each.kind.split()[-1], "^")
        ax.plot(
            *point,
            marker,
            color=_FILLS[each.stable],
            mec="black",
            ms=8,
            zorder=6,
            label=each.kind,
            clip_on=False,
        )
        ax.annotate(
            str(number), point, (6, 6), textcoords="offset points", fontsize=9, weight="bold", zorder=6
        )


def _draw_values(ax: Axes, loop: "ClosedLoop", values: Any, title: str, shading: Shading) -> None:
    image = _show(ax, loop, values, cmap=named_colormap(shading.cmap or "viridis"), clim=shading.clim)
    ax.figure.colorbar(image, ax=ax, extend="both" if shading.clim else "neither")
    _frame(ax, loop, title)


def _draw_run(axes: Sequence[Axes], rows: Sequence[Row]) -> None:
    epochs, unit = [row["epoch"] for row in rows], rows[0].get("unit", "epoch")
    distance, radius, real, imaginary, basin, ended = (
        np.array([row[name] for row in rows], float)
        for name in ("distance", "radius", "pole_real", "pole_imag", "basin", "ended")
    )
    holds, (goal, poles, basins) = np.array([row["holds_goal"] for row in rows]), axes
    is_stable = np.array([(row["kind"] or "").startswith("stable") for row in rows])
    goal.scatter(
        epochs,
        distance,
        18,
        np.where(is_stable, _FILLS[True], _FILLS[False]),
        edgecolors="black",
        linewidths=0.6,
    )
    goal.fill_between(
        epochs,
        0,
        1,
        holds.tolist(),
        color=_HOLDING,
        transform=goal.get_xaxis_transform(),
        zorder=0,
        linewidth=0,
    )
    goal.set(xlabel=unit, ylabel="its distance from the goal ÷ window", ylim=(0, None))
    goal.set_title("The nearest equilibrium: filled if stable,\nshaded while it holds the goal", fontsize=10)
    dots = poles.scatter(np.r_[real, real], np.r_[imaginary, -imaginary], 14, epochs * 2, zorder=3)
    poles.update_datalim([[1, 0]] * bool(np.isfinite(radius).any()))
    poles.autoscale_view()
    poles.set_autoscale_on(False)
    poles.plot(
        *np.exp(1j * np.linspace(-np.pi, np.pi, 2001))[:, None].view(float).T, color="#777777", linewidth=0.8
    )
    poles.figure.colorbar(dots, ax=poles, label=unit, ticks=MaxNLocator(integer=True))
    poles.set(xlabel="real part", ylabel="imaginary part")
    poles.set_title("Its largest poles, and the unit circle", fontsize=10)
    has_end = bool(np.isfinite(ended).any())
    basins.plot(epochs, np.nan_to_num(ended) if has_end else basin, ".-")
    basins.set(xlabel=unit, ylabel="share of the window", ylim=(-0.02, 1.02))
    basins.yaxis.set_major_formatter(PercentFormatter(1))
    basins.set_title("Starts whose episode ends" if has_end else "Its basin", fontsize=10)
    for ax in (goal, basins):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def portrait_figure(
    loop: "ClosedLoop",
    outcomes: Outcomes,
    caption: str,
    style: MapStyle,
    paper: Paper,
    run: Sequence[Row] = (),
    reaching: Polygons | None = None,
) -> Figure:
    """The portrait, each start's time and return, and below them the course of a run."""
    columns = 3 if run or outcomes.returns is not None else 2
    figure, axes = new_figure(1 + bool(run), columns, 4.9, 4.2, paper)
    plot_portrait(loop, axes[0, 0], outcomes=outcomes)
    if reaching is not None:
        add_union(axes[0, 0], reaching, np.arange(len(reaching)), facecolor=_REACHING, alpha=0.6)
        axes[0, 0].plot([], [], "s", color=_REACHING, alpha=0.6, ms=9, label="reaches the target")
    _draw_values(axes[0, 1], loop, outcomes.time, "Steps to settle or end; grey if neither", style.shading)
    if outcomes.returns is not None:
        _draw_values(axes[0, 2], loop, outcomes.returns, "Return", Shading(style.shading.cmap or "cividis"))
    elif columns == 3:
        axes[0, 2].set_axis_off()
    if run:
        _draw_run(axes[1], run)
    x, y = map(literal, style.axis_labels.names(loop.policy, loop.window))
    for ax in axes[0]:
        ax.set(xlabel=x, ylabel=y)
    name_panels(figure, paper, [caption])
    add_legend(figure, [axes[0, 0]], slice_text(loop))
    return figure


def law_figure(region_map: RegionMap, caption: str, steepest: Any, style: MapStyle, paper: Paper) -> Figure:
    """With no dynamics: the action's pieces, and its gain. `steepest` is a state, or None."""
    head = region_map.policy.head
    has_gain = not head.discrete and head.kind != "beta"
    figure, axes = new_figure(1, 1 + has_gain, 5.4, 4.6, paper)
    style = replace(style, color="action", trajectories=False)
    draw_map(
        region_map,
        axes[0, 0],
        replace(style, saturation=head.kind in ("clip", "tanh"), decisions=head.discrete),
    )
    set_caption(axes[0, 0], axes[0, 0].get_title())
    if has_gain:
        style = replace(style, color="action-gain", boundaries=False, shading=Shading())
        draw_map(region_map, axes[0, 1], style).set_title("")
    if steepest is not None:
        point = region_map.window.project(steepest[None])[0]
        axes[0, 1].plot(
            *point, "o", mfc="none", mec="#00d5ff", mew=1.5, ms=11, label="steepest", clip_on=False
        )
    name_panels(figure, paper, [caption])
    add_legend(figure, list(axes.flat), slice_text(region_map))
    return figure
