"""A policy from named weights: state dicts, safetensors and npz, none of which record an activation."""

import logging
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from ..arrays import real_array
from ..errors import PolicyError
from ..head import Head
from ..policy import Normalizer, Policy
from .chains import Chain, Tensor, choose_chain, dense_layers, is_spread, label, role, words
from .normalizers import std_of
from .options import LoadOptions, with_evidence
from .pickles import LateArray, Record, plain
from .refusals import refuse_tensor

_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
_OPTIMIZER = re.compile(r"optim|scheduler|(?<![a-z])opt(?![a-z])|exp_avg", re.IGNORECASE)
_NORMALIZER_WORDS = {
    "mean",
    "var",
    "std",
    "rms",
    "norm",
    "normalizer",
    "normaliser",
    "preprocessor",
    "scaler",
}
_OTHER_STATISTICS = {"ret", "return", "returns", "reward", "rewards", "loss", "losses", "rnd", "amp"}
_SPREAD_WORDS = {
    "std",
    "logstd",
    "sigma",
    "log",
    "param",
    "parameter",
    "distribution",
    "actor",
    "policy",
    "pi",
    "action",
}
_RSL_RL = re.compile(r"(.*(?:obs_norm_state_dict|obs_normalizer)\.)_mean")
_SKRL = re.compile(r"(.*(?:state|observation)_preprocessor\.)running_mean")
_MOST_ENTRIES, _DEEPEST = 200_000, 12
_log = logging.getLogger("fastregions")


def load_weights(content: Any, options: LoadOptions, source: str, file_format: str) -> Policy:
    tensors = {name: tensor for name, tensor in islice(_walk(content, "", "", 0), _MOST_ENTRIES) if tensor}
    layers = dense_layers(tensors)
    chain = choose_chain(tensors, layers, options.network)
    rest = {
        name: tensor for name, tensor in tensors.items() if not any(name in layer.keys for layer in layers)
    }
    normalizer, normalizer_evidence = _take_normalizer(rest, chain)
    head, head_evidence = _take_head(rest, chain, len(layers))
    _refuse_leftovers(rest, chain, normalizer_waived=options.normalizer is not None)
    why = "it doesn't record its activation"
    activation = options.require_activation(why) if len(chain) > 1 else "relu"
    if options.head or options.action_bounds:
        head, head_evidence = options.given_head(head), "given"
    elif head.kind == "linear" and role(chain[-1].name) != "value":
        _log.info("%s: no head is recorded, so actions are the raw output. See --head.", source)
    if "actor_mean" in label(chain) and normalizer is None and options.normalizer is None:
        _log.warning(
            "%s: CleanRL's PPO normalises observations but doesn't save how, so this map is in normalised "
            "units. For raw states, give the statistics with --normalizer FILE.",
            source,
        )
    policy = Policy.from_layers(
        [(layer.weight, layer.bias) for layer in chain],
        activation.split(",") if "," in activation else activation,
        normalizer=normalizer,
        head=head,
    )
    return with_evidence(
        policy,
        format=file_format,
        layers=" → ".join(layer.name for layer in chain),
        activation="given" if len(chain) > 1 else "none",
        normalizer=normalizer_evidence,
        head=head_evidence,
    )


def _walk(value: Any, name: str, container: str, depth: int) -> Iterator[tuple[str, Tensor | None]]:
    """Every entry by its dotted name. Those that aren't arrays come as None, so that they can be counted."""
    if isinstance(value, list | tuple) and value and all(isinstance(item, float) for item in value):
        value = np.array(value)
    if isinstance(value, LateArray | np.ndarray):
        array = plain(value)
        numeric = array is not None and array.dtype.kind in "fiub"
        yield name, Tensor(container, array) if numeric else None
        return
    yield name, None
    settings = isinstance(value, Record) and value.pickled_class.startswith(("argparse", "omegaconf"))
    if isinstance(value, dict | list | tuple) and depth < _DEEPEST and not settings:
        prefix = f"{name}." if name else ""
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not _OPTIMIZER.search(str(key)):
                yield from _walk(item, prefix + _WRAPPERS.sub("", str(key)), prefix, depth + 1)


def _take_normalizer(rest: dict[str, Tensor], chain: Chain) -> tuple[Normalizer | None, str]:
    """Find the chain's normaliser, and remove every known one from `rest`."""
    wants_value = role(chain[-1].name) == "value"
    found = {}
    for name in sorted(rest):
        if match := _RSL_RL.fullmatch(name):
            std = real_array(rest[f"{match[1]}_std"].values, "the normaliser's std") + 0.01
            found[match[1]] = Normalizer(rest[name].values, std), "rsl_rl"
        elif match := _SKRL.fullmatch(name):
            std = std_of(rest[f"{match[1]}running_variance"].values, 0.0) + 1e-8
            found[match[1]] = Normalizer(rest[name].values, std, 5.0), "skrl"
    for name in [name for name in rest if name.startswith(tuple(found))]:
        del rest[name]
    mine = [prefix for prefix in found if (role(prefix) == "value") == wants_value]
    mine = mine or [prefix for prefix in found if role(prefix) is None and found[prefix][1] == "skrl"]
    if len(mine) > 1 and not wants_value:
        mine = [prefix for prefix in mine if "state_preprocessor" not in prefix]
    if len(mine) > 1:
        raise PolicyError(
            f"it holds several normalisers ({', '.join(mine)}). Save the one network by itself."
        )
    if not mine:
        return None, "none in the file"
    normalizer, library = found[mine[0]]
    return normalizer, f"{mine[0].rstrip('.')}, applied as {library} does"


def _take_head(rest: dict[str, Tensor], chain: Chain, n_layers: int) -> tuple[Head, str]:
    """Read the head from the tensors beside the chain, and remove those from `rest`."""
    container, n_outputs = chain[-1].container, len(chain[-1].weight)
    log_std = None
    for name in [name for name in rest if name.startswith(container) and is_spread(name)]:
        said = set(words(name.removeprefix(container)))
        if said <= _SPREAD_WORDS and name.replace("std", "mean") not in rest.keys() - {name}:
            values = real_array(rest.pop(name).values, name).ravel()
            is_log = said & {"log", "logstd", "sigma"}
            if len(values) == n_outputs and (is_log or (values > 0).all()):
                log_std = values if is_log else np.log(values)
    scale, shift = (rest.pop(f"{container}action_{part}", None) for part in ("scale", "bias"))
    if role(chain[-1].name) == "value":
        return Head(), "the value itself"
    if scale and shift:
        half, middle = (real_array(part.values, "the action scale").ravel() for part in (scale, shift))
        return Head(
            "tanh", middle - half, middle + half, log_std=log_std
        ), "action_scale and action_bias (CleanRL)"
    if scale or shift:
        raise refuse_tensor(f"{container}action_{'scale' if scale else 'bias'}", np.zeros(()))
    if label(chain) == "network" and len(chain) == n_layers and n_outputs > 1 and log_std is None:
        return Head("argmax"), "the layout of CleanRL's DQN; --head overrides it"
    return Head(log_std=log_std), "not recorded: the raw output"


def _refuse_leftovers(rest: dict[str, Tensor], chain: Chain, normalizer_waived: bool) -> None:
    own_role = "value" if role(chain[-1].name) == "value" else "actor"
    containers = {layer.container for layer in chain}
    for name, (container, values) in rest.items():
        said = set(words(name))
        if role(name.replace("mean", "")) not in (None, own_role) or said & _OTHER_STATISTICS:
            continue
        if "value_preprocessor" in name or name.endswith(("num_batches_tracked", "count")):
            continue
        owner = name.rpartition(".")[0]
        inside = container in containers or any(layer.name.startswith(f"{owner}.") for layer in chain)
        scales_inputs = said & {"scale", "shift", "offset"} and values.size == chain[0].weight.shape[1]
        if (
            (said & _NORMALIZER_WORDS or scales_inputs)
            and f"{owner}.weight" not in rest
            and not re.search(r"\d\.running_", name)
        ):
            if not normalizer_waived and (inside or values.size > 1):
                raise PolicyError(
                    f"'{name}' looks like a normaliser, but the file doesn't say how it is applied. "
                    "Give its mean and std with --normalizer FILE, or use --no-normalizer."
                )
        elif inside and (values.size > 1 or said & {"weight", "bias", "scale", "max"}):
            raise refuse_tensor(name, values)
