"""RLlib: a policy of the old API stack, or an RLModule of the new."""

import re
from dataclasses import replace

import numpy as np

from ...policy.activations import Activation
from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ..file_names import natural_order
from ..weights.parts import Activate, Dueling, Parts, dense_parts
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights
from .rllib_settings import Settings, module_settings, policy_settings

_RESCALED = (
    "Actions are clipped to ±1 and rescaled to their bounds, as RLlib does unless normalize_actions is off. "
    "If it was, give --head clip; for the tanh that its SAC trains with, --head tanh."
)


def recognise(weights: SavedWeights) -> Plan | None:
    if not weights.wants_usual_network:
        return None
    if found := weights.find(r"(.*)(pi|af)\.net\.mlp\.0\.weight"):
        return _module(weights, found[1], found[2])
    if found := weights.find(r"(.*)action_model\._hidden_layers\.0\._model\.0\.weight"):
        return None if weights.wants_value else _policy(weights, f"{found[1]}action_model.", is_sac=True)
    if found := weights.find(r"(.*)_hidden_layers\.0\._model\.0\.weight"):
        return _policy(weights, found[1], is_sac=False)
    return None


def _activate(name: str | None) -> Parts:
    """An empty name is one that only the user knows."""
    return [] if name in (None, "linear") else [Activate(Activation.parse(name) if name else None)]


def _sequence(weights: SavedWeights, stem: str, activate_last: bool, name: str | None) -> Parts:
    parts = weights.sequence(stem, activate_last)
    return [new for part in parts for new in (_activate(name) if isinstance(part, Activate) else [part])]


def _module(weights: SavedWeights, root: str, head: str) -> Plan | None:
    settings = module_settings(weights)
    trunk, later = (
        (settings.model.fcnet_activation, settings.model.head_fcnet_activation) if settings else ("", "relu")
    )
    own = "critic" if weights.wants_value else "actor"
    names = ("pi_encoder", f"encoder.{own}_encoder", "encoder.encoder", "encoder")
    encoder = next((root + name for name in names if weights.has(f"{root}{name}.net.mlp.")), None)
    is_sac = encoder == f"{root}pi_encoder"
    if encoder is None or (weights.wants_value and (is_sac or not weights.has(f"{root}vf."))):
        return None
    parts = _sequence(weights, f"{encoder}.net.mlp", True, trunk)
    stream, value = (_sequence(weights, f"{root}{name}.net.mlp", False, later) for name in (head, "vf"))
    is_dueling = head == "af" and value and not (settings and settings.model.num_atoms > 1)
    parts += value if weights.wants_value else [Dueling(stream, value)] if is_dueling else stream
    if not weights.all_taken(f"{encoder}."):
        return None
    plan = Plan("RLlib", parts)
    if settings is None and len(dense_parts(stream)) > 1:
        doubt = "Its heads use ReLU. If not, give --activation a name for each hidden layer, with commas."
        plan = replace(plan, doubts={"activations": doubt})
    log_std = f"{root}pi.log_std"
    return _with_head(weights, plan, settings, "DQN" if head == "af" else "", log_std)


def _layers(weights: SavedWeights, prefix: str, activation: str | None) -> Parts:
    names = (found[1] for found in weights.find_all(rf"({re.escape(prefix)}\d+\._model\.0)\.weight"))
    return [
        part
        for name in sorted(names, key=natural_order)
        for part in (weights.dense(name), *_activate(activation))
    ]


def _policy(weights: SavedWeights, root: str, is_sac: bool) -> Plan | None:
    settings = policy_settings(weights, is_sac)
    activation: str | None = ""
    if model := settings and settings.model:
        activation = model.fcnet_activation if model.fcnet_hiddens else model.post_fcnet_activation
    separate = weights.wants_value and weights.has(f"{root}_value_branch_separate.")
    parts = _layers(
        weights, root + ("_value_branch_separate." if separate else "_hidden_layers."), activation
    )

    def stream(module: str, letter: str) -> Parts:
        hidden = _layers(weights, f"{root}{module}_module.dueling_{letter}_", "relu")
        return [*hidden, weights.dense(f"{root}{module}_module.{letter}._model.0")]

    is_dqn = weights.has(f"{root}advantage_module.")
    if weights.wants_value:
        parts.append(weights.dense(f"{root}_value_branch._model.0"))
    elif is_dqn and weights.has(f"{root}value_module."):
        parts.append(Dueling(stream("advantage", "A"), stream("value", "V")))
    elif is_dqn or weights.has(f"{root}_logits."):
        parts += stream("advantage", "A") if is_dqn else [weights.dense(f"{root}_logits._model.0")]
    others = "_value_branch|_append_free_log_std" + "|_logits\\.|_hidden_layers" * weights.wants_value
    weights.pass_over(rf"{re.escape(root)}({others}).*")
    if not weights.all_taken(root) or isinstance(parts[-1], Activate):
        return None
    algorithm = "DQN" if is_dqn else "SAC" if is_sac else ""
    return _with_head(
        weights, Plan("RLlib", parts), settings, algorithm, f"{root}_append_free_log_std.log_std"
    )


def _with_head(
    weights: SavedWeights, plan: Plan, settings: Settings | None, algorithm: str, log_std: str
) -> Plan:
    if settings:
        plan = replace(plan, normalizer=settings.normalizer, normalizer_from=settings.normalizer_from)
    if weights.wants_value:
        return replace(plan, head_from=VALUE_ITSELF)
    if algorithm == "DQN":
        model = settings and settings.model
        atoms = (
            np.linspace(model.v_min, model.v_max, min(model.num_atoms, 1 << 16))
            if model and model.num_atoms > 1
            else None
        )
        doubt = (
            {}
            if settings
            else {"check": "It has one value for each action, not atoms. Confirm this with --check FILE."}
        )
        return replace(plan, head=Head("argmax", atoms=atoms), head_from="DQN", doubts=plan.doubts | doubt)
    is_free = log_std in weights.tensors
    plan = replace(plan, head=Head(log_std=weights.take(log_std) if is_free else None))
    actions = settings and settings.actions
    if actions and actions.kind in ("Discrete", "MultiDiscrete"):
        head = Head("softmax", groups=actions.counts if actions.kind == "MultiDiscrete" else None)
        return replace(plan, head=head, head_from="its action space")
    if not settings or not settings.actions.bounds:
        return replace(plan, second_half=None if is_free else "maybe")
    low, high = settings.actions.bounds
    squashes = algorithm == "SAC" and np.isfinite(np.r_[low, high]).all()
    return replace(
        plan,
        head=replace(plan.head, kind="tanh" if squashes else "clip", low=low, high=high),
        head_from="its action space",
        second_half=None if is_free else "log-std",
        rescales=settings.rescales is not False,
        doubts=plan.doubts | ({"head": _RESCALED} if settings.rescales is None and not squashes else {}),
    )
