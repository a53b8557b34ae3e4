from .keras_weights import LAYER_GROUPS as LAYER_GROUPS
from .keras_weights import LAYER_ORDER as LAYER_ORDER
from .recognition import open_weights as open_weights
from .whole_modules import open_with_modules as open_with_modules
