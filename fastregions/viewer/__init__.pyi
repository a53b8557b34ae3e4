from .page import Run as Run
from .page import action_style as action_style
from .page import write_viewer as write_viewer
