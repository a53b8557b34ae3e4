# TEMP-ALIAS
from .window import describe_window as describe_window
from .window_choice import *  # noqa: F403
from .window_request import WindowRequest as WindowRequest
from .window_request import parse_at as parse_at
