"""Recover a network from a computation graph: a torch module, TorchScript, ONNX, Keras or NNet.

The method is symbolic execution over affine forms. We run the graph once on a symbolic state, and hold
each tensor as an affine function of earlier results. An operation that isn't affine, such as a ReLU,
starts a new result. Those that the action depends on become the steps of a `Network`.

Each format has a front end, which translates its operators into one table of operations:

    onnx/, keras/, nnet.py
    torch_live/, torch_script/, torch_export/ and standard_modules.py (for a pickled module), which all take
    their operators from torch_common/

A file needs one front end at most, so those in `__init__.pyi` are imported when they are first used.

The other files serve every format:

    symbolic.py          The affine forms.
    operations.py        The one table of operations, with help from convolution.py, products.py, maxima.py
                         and grouped.py. idioms.py and norm_idioms.py recognise activations, softmaxes and
                         norms that are written out in arithmetic.
    recurrent_cells.py   One step of an RNN, a GRU or an LSTM.
    saturation.py        Quantisation at run time.
    translation.py       Binds a format's arguments to a translation, and refuses any that are left over.
    activation_names.py  Translates every format's activations into the table.
    input_shapes.py      The symbolic state, and its width where a graph doesn't declare one.
    nests.py             Tensors inside tuples, lists and dicts.
    memory/              Makes what a graph carries between calls a part of the state.
    outputs.py           Chooses the output that is the action.
    assembly.py          Turns it into a network, with the head that head_patterns.py finds and the
                         statistics that state_statistics.py does. Bare weights end here too.

To add an activation, add it to `KINDS` in policy/activations.py, and give its name in each format in
activation_names.py. Where a format spells a smooth one out in arithmetic, idioms.py finds it unaided.

To add any other operator, add a translation to its format's table: a function whose parameters are the
operator's inputs and attributes, and which calls operations.py. If that lacks the operation, add it
there first. A linear one is just a NumPy function with the decorator `_linear`. Then add it to
docs/graphs.md, and add a case to tests/test_load_FORMAT_operators.py. Tests fail until you have done both.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
