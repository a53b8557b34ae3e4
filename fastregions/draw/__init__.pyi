from .animation import animation_frames as animation_frames
from .animation import frames as frames  # TEMP-ALIAS
from .animation import write_gif as write_gif
from .animation import write_mp4 as write_mp4
from .bare_png import write_pixels as write_pixels
from .basins import basin_keys as basin_keys
from .comparison_plots import comparison_figure as comparison_figure
from .curves import curves_figure as curves_figure
from .figure_layout import save_figure as save_figure
from .law_plot import law_figure as law_figure
from .map_panels import Panel as Panel
from .map_panels import map_figure as map_figure
from .palettes import extremes as extremes  # TEMP-ALIAS
from .palettes import palette as palette
from .palettes import region_colors as region_colors
from .palettes import scale_ends as scale_ends
from .palettes import value_range as value_range
from .portrait import portrait_figure as portrait_figure
from .slice_panels import slices_figure as slices_figure
