"""Recognise RLlib: a policy of its old API stack, or an RLModule of the new one."""

import re

import numpy as np

from ...policy.activations import Activation
from ...policy.assumption import Assumption
from ...policy.head import Head
from ..file_names import natural_order
from ..weights.parts import Activate, Dueling, Parts, dense_parts
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights
from .rllib_settings import UNKNOWN_ACTIVATION, RllibSettings, module_settings, policy_settings

_MOST_ATOMS = 1 << 16
_RESCALED = Assumption(
    "head",
    "Actions are clipped to ±1 and rescaled to their bounds, as RLlib does unless normalize_actions is off.",
    "If it was, give --head clip; for the tanh that its SAC trains with, --head tanh.",
    option="head",
)
_RELU_HEADS = Assumption(
    "activations",
    "Its heads use ReLU.",
    "If not, give --activation a name for each hidden layer, with commas.",
    option="activation",
)
_NO_ATOMS = Assumption(
    "atoms", "It has one value for each action, not atoms.", "Confirm this with --check FILE."
)


def recognise(weights: SavedWeights) -> Plan | None:
    if match := weights.find(r"(.*)(pi|af)\.net\.mlp\.0\.weight"):
        return _module(weights, root=match[1], stream_name=match[2])
    if match := weights.find(r"(.*action_model\.)_hidden_layers\.0\._model\.0\.weight"):
        return _old_policy(weights, root=match[1], is_sac=True) if weights.options.wants_actor else None
    if match := weights.find(r"(.*)_hidden_layers\.0\._model\.0\.weight"):
        return _old_policy(weights, root=match[1], is_sac=False)
    return None


def _activation_parts(name: str | None) -> Parts:
    if name is None or name == "linear":
        return []
    return [Activate(None if name == UNKNOWN_ACTIVATION else Activation.parse(name))]


def _mlp(weights: SavedWeights, name: str, activation: str | None, activate_last: bool = False) -> Parts:
    """Take an encoder or a head of an RLModule."""
    parts: Parts = []
    for part in weights.sequence(f"{name}.net.mlp", activate_last):
        parts += _activation_parts(activation) if isinstance(part, Activate) else [part]
    return parts


def _module(weights: SavedWeights, root: str, stream_name: str) -> Plan | None:
    """An RLModule has an encoder, then `pi` (the actor) or `af` (DQN's advantages), and perhaps `vf`."""
    settings = module_settings(weights)
    wants_critic = weights.options.wants_critic
    separate_encoder = "encoder.critic_encoder" if wants_critic else "encoder.actor_encoder"
    names = ("pi_encoder", separate_encoder, "encoder.encoder", "encoder")
    encoder = next((name for name in names if weights.has(f"{root}{name}.net.mlp.")), None)
    is_sac = encoder == "pi_encoder"
    if encoder is None or (wants_critic and (is_sac or not weights.has(f"{root}vf."))):
        return None

    encoder_activation = settings.model.fcnet_activation if settings else UNKNOWN_ACTIVATION
    head_activation = settings.model.head_fcnet_activation if settings else "relu"
    parts = _mlp(weights, root + encoder, encoder_activation, activate_last=True)
    stream = _mlp(weights, root + stream_name, head_activation)
    value = _mlp(weights, f"{root}vf", head_activation)
    is_dqn = stream_name == "af"
    if wants_critic:
        parts += value
    elif is_dqn and value and not (settings and settings.model.num_atoms > 1):
        parts.append(Dueling(stream, value))
    else:
        parts += stream
    if not weights.all_taken(f"{root}{encoder}."):
        return None
    plan = Plan("RLlib", parts)
    if settings is None and len(dense_parts(stream)) > 1:
        plan.assume(_RELU_HEADS)
    return _finished(plan, weights, settings, f"{root}pi.log_std", is_dqn, is_sac=False)


def _old_layers(weights: SavedWeights, prefix: str, activation: str | None) -> Parts:
    names = [match[1] for match in weights.find_all(rf"({re.escape(prefix)}\d+\._model\.0)\.weight")]
    parts: Parts = []
    for name in sorted(names, key=natural_order):
        parts += [weights.dense(name), *_activation_parts(activation)]
    return parts


def _old_policy(weights: SavedWeights, root: str, is_sac: bool) -> Plan | None:
    settings = policy_settings(weights, is_sac)
    wants_critic = weights.options.wants_critic
    activation: str | None = UNKNOWN_ACTIVATION
    if settings:
        model = settings.model
        activation = model.fcnet_activation if model.fcnet_hiddens else model.post_fcnet_activation
    trunk = f"{root}_hidden_layers."
    if wants_critic and weights.has(f"{root}_value_branch_separate."):
        trunk = f"{root}_value_branch_separate."
    parts = _old_layers(weights, trunk, activation)

    def stream(module: str, letter: str) -> Parts:
        hidden = _old_layers(weights, f"{root}{module}.dueling_{letter}_", "relu")
        return [*hidden, weights.dense(f"{root}{module}.{letter}._model.0")]

    is_dqn = weights.has(f"{root}advantage_module.")
    if wants_critic:
        parts.append(weights.dense(f"{root}_value_branch._model.0"))
        weights.skip(rf"{re.escape(root)}(_logits\.|_hidden_layers).*")
    elif is_dqn and weights.has(f"{root}value_module."):
        parts.append(Dueling(stream("advantage_module", "A"), stream("value_module", "V")))
    elif is_dqn:
        parts += stream("advantage_module", "A")
    elif weights.has(f"{root}_logits."):
        parts.append(weights.dense(f"{root}_logits._model.0"))
    weights.skip(rf"{re.escape(root)}(_value_branch|_append_free_log_std).*")
    if not weights.all_taken(root) or isinstance(parts[-1], Activate):
        return None
    log_std = f"{root}_append_free_log_std.log_std"
    return _finished(Plan("RLlib", parts), weights, settings, log_std, is_dqn, is_sac)


def _finished(
    plan: Plan,
    weights: SavedWeights,
    settings: RllibSettings | None,
    log_std: str,
    is_dqn: bool,
    is_sac: bool,
) -> Plan:
    """Add the normaliser and the head. `log_std` names the tensor that a constant spread would be in."""
    if settings:
        plan.set_normalizer(settings.normalizer, settings.normalizer_evidence)
    if weights.options.wants_critic:
        plan.set_critic()
    elif is_dqn:
        atoms = None
        if settings is None:
            plan.assume(_NO_ATOMS)
        elif settings.model.num_atoms > 1:
            model = settings.model
            atoms = np.linspace(model.v_min, model.v_max, min(model.num_atoms, _MOST_ATOMS))
        plan.set_head(Head("argmax", atoms=atoms), "DQN")
    else:
        plan.head = Head(log_std=weights.take(log_std) if log_std in weights.tensors else None)
        _add_actor_head(plan, settings, is_sac)
    return plan


def _add_actor_head(plan: Plan, settings: RllibSettings | None, is_sac: bool) -> None:
    log_std = plan.head.log_std
    if settings and settings.actions.kind in ("Discrete", "MultiDiscrete"):
        groups = settings.actions.counts if settings.actions.kind == "MultiDiscrete" else None
        plan.set_head(Head("softmax", groups=groups), "its action space")
    elif settings and settings.actions.bounds:
        squashes = is_sac and np.isfinite(settings.actions.bounds).all()
        head = Head("tanh" if squashes else "clip", *settings.actions.bounds, log_std=log_std)
        plan.set_head(head, "its action space")
        plan.rescales = settings.normalize_actions is not False
        if log_std is None:
            plan.second_half = "log-std"
        if settings.normalize_actions is None and not squashes:
            plan.assume(_RESCALED)
    elif log_std is None:
        plan.second_half = "unknown"
