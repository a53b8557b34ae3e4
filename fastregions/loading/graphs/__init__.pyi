from .keras.keras_model import open_keras_archive as open_keras_archive
from .keras.keras_model import open_keras_hdf5 as open_keras_hdf5
from .nnet import open_nnet as open_nnet
from .torch_export.exported_program import open_exported as open_exported
from .torch_script.script import open_script as open_script
