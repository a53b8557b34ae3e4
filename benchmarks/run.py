"""Print the benchmark table and plot the scaling. Set FASTREGIONS_POLICIES to include the real agents."""

import argparse
import tempfile
from pathlib import Path

import boxes
import control
import explore
import growth
import kernels
import questions
import recording
import revision
import smooth
import waits
import windows
import workflows
from common import SQUARE, Row, agent_path, network
from scaling import plot_scaling

import fastregions as fr

SECTIONS = {
    section.__name__: section
    for section in (
        revision.kernel_gains,
        waits.waits,
        kernels.polygons,
        kernels.grids,
        smooth.smooth_grids,
        kernels.large_grids,
        kernels.threads_and_memory,
        boxes.box_counts,
        boxes.box_estimates,
        questions.box_questions,
        questions.competition,
        control.control_laws,
        control.reachable_sets,
        control.equilibrium_sets,
        explore.live_views,
        windows.default_windows,
        workflows.training,
        recording.recording,
        workflows.batches,
        workflows.start_up,
        growth.many_epochs,
        growth.region_rows,
        growth.long_episodes,
        growth.many_regions,
    )
}
RESULTS = Path(__file__).with_name("results")


def line(row: Row) -> str:
    def bound(value: float | None) -> str:
        missed = "" if row.meets(value) else " **missed**"
        return "" if value is None else f"{'≤' if row.at_most else '≥'} {value:,g}{missed}"

    figure = f"{row.figure:,.0f}" if row.figure >= 100 else f"{row.figure:.3g}"
    cells = (row.work, row.ours, row.peer, figure + row.unit, bound(row.must), bound(row.goal))
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the longest rows")
    parser.add_argument("--only", nargs="+", choices=[*SECTIONS, "scaling"], default=[*SECTIONS, "scaling"])
    arguments = parser.parse_args()
    if not agent_path("DQN"):
        print("FASTREGIONS_POLICIES isn't set, so the rows for real agents are left out.\n")
    for activation, method in (("relu", "exact"), ("relu", "sample"), ("tanh", "sample")):
        fr.map_regions(network("2x8", activation)[0], SQUARE, 64, method)  # compile
    lines = ["| Work | fastregions | Against | Result | Must | Goal |", "|---|---|---|---|---|---|"]
    print(*lines, sep="\n")
    for name in (name for name in SECTIONS if name in arguments.only):
        with tempfile.TemporaryDirectory() as scratch:
            for row in SECTIONS[name](Path(scratch), arguments.quick):
                lines.append(line(row))
                print(lines[-1], flush=True)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / "table.md").write_text("\n".join(lines) + "\n")
    if "scaling" in arguments.only:
        plot_scaling(RESULTS / "scaling.png")
        print(f"\n{RESULTS / 'scaling.png'}")


if __name__ == "__main__":
    main()
