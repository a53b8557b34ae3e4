"""`fastregions export`: write a map's control law for other programs."""

from dataclasses import dataclass
from pathlib import Path

from .. import control
from ..errors import naming
from ..store.reader import open_maps
from ..support.option_tables import OptionTable, option
from ..support.text import printable
from .common_options import MapFileArgument, check_outputs, force_option, output_option


@dataclass(frozen=True, kw_only=True)
class ExportOptions(OptionTable):
    output: Path = output_option("JSON, npz, GeoJSON or C, by suffix.", "OUT")
    epoch: int | None = option(None, "The epoch to export; the last by default.")
    force: bool = force_option()


def export_command(file: MapFileArgument, options: ExportOptions) -> None:
    """Write the action's exact pieces, with their half-spaces and laws, for other programs."""
    check_outputs([options.output], [file], options.force, (".json", ".npz", ".geojson", ".c"))
    with open_maps(file) as maps, naming(file):
        law = control.control_law(maps[maps.epochs[-1] if options.epoch is None else options.epoch])
    control.export_law(law, options.output, force=options.force)
    print(printable(options.output))
