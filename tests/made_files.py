"""Small files in the formats of libraries that the suite doesn't install."""

import io
import json
import zipfile

import h5py
import msgspec
import numpy as np


def flax_bytes(tree):
    def pack(array):
        return msgspec.msgpack.Ext(
            1, msgspec.msgpack.encode([array.shape, array.dtype.name, array.tobytes()])
        )

    return msgspec.msgpack.encode(tree, enc_hook=pack)


def nnet_text(layers, low, high, middle, spread):
    sizes = [layers[0][0].shape[1], *(len(bias) for _, bias in layers)]
    rows = [[len(layers), sizes[0], sizes[-1], max(sizes)], sizes, [0], low, high, middle, spread]
    for weight, bias in layers:
        rows += [*weight.tolist(), *bias[:, None].tolist()]
    return "// Neural Network File Format\n" + "".join(",".join(map(str, row)) + ",\n" for row in rows)


def keras_layer(kind, name, *sources, variables=None, **config):
    return {
        "class_name": kind,
        "name": name,
        "config": {"name": name} | config,
        "sources": sources,
        "variables": variables or {},
    }


def keras_dense(name, source, layer, activation="linear"):
    return keras_layer(
        "Dense", name, source, activation=activation, variables={"kernel": layer[0].T, "bias": layer[1]}
    )


def _inbound(sources, version):
    if version == 2:
        return [[[name, 0, 0, {}] for name in sources]] if sources else []
    tensors = [
        {"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}} for name in sources
    ]
    return [{"args": [tensors if len(tensors) > 1 else tensors[0]], "kwargs": {}}] if sources else []


def keras_config(layers, outputs, version):
    """A Sequential if there are no outputs to name."""
    listed = [
        {key: layer[key] for key in ("class_name", "name", "config")}
        | {"inbound_nodes": _inbound(layer["sources"], version)}
        for layer in layers
    ]
    inputs = [[layer["name"], 0, 0] for layer in layers if not layer["sources"]]
    config = {"layers": listed, "input_layers": inputs, "output_layers": [[name, 0, 0] for name in outputs]}
    return json.dumps({"class_name": "Functional" if outputs else "Sequential", "config": config})


def save_keras_h5(path, layers, outputs=(), whole=True):
    """As Keras 2 saves a model, or its weights."""
    with h5py.File(path, "w") as file:
        root = file.create_group("model_weights") if whole else file
        root.attrs["layer_names"] = [layer["name"] for layer in layers]
        if whole:
            file.attrs["model_config"] = keras_config(layers, outputs, 2)
        for layer in layers:
            group = root.create_group(layer["name"])
            variables = {f"{layer['name']}/{name}:0": values for name, values in layer["variables"].items()}
            group.attrs["weight_names"] = np.array(list(variables), "S")
            group.update(variables)
    return path


def save_keras_3(path, layers, outputs=(), whole=True):
    names = {"Dense": "dense", "BatchNormalization": "batch_normalization", "PReLU": "p_re_lu"}
    names |= {"LayerNormalization": "layer_normalization", "Normalization": "normalization"}
    weights, kinds = io.BytesIO(), [layer["class_name"] for layer in layers]
    with h5py.File(weights, "w") as file:
        for place, (kind, layer) in enumerate(zip(kinds, layers)):
            number = kinds[:place].count(kind)
            suffix = f"_{number}" if number else ""
            for index, values in enumerate(layer["variables"].values()):
                file[f"layers/{names[kind]}{suffix}/vars/{index}"] = values
    if not whole:
        path.write_bytes(weights.getvalue())
        return path
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", "{}")
        archive.writestr("config.json", keras_config(layers, outputs, 3))
        archive.writestr("model.weights.h5", weights.getvalue())
    return path
