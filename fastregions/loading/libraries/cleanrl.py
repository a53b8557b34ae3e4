"""Recognise CleanRL by the attribute names that its single-file agents use."""

import numpy as np

from ...policy.assumption import Assumption
from ...policy.head import Head
from ..refusals import tensor_refusal
from ..weights.chains import label
from ..weights.generic_plan import choose_network
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights

_DQN_WIDTHS = [120, 84]
_LOST_NORMALIZER = Assumption(
    "normalizer",
    "CleanRL's PPO normalises observations but doesn't save how, so this map is in normalised units.",
    "For raw states, give the statistics with --normalizer FILE.",
    option="normalizer",
    severity="warning",
)
_IS_DQN = Assumption(
    "head",
    "Its layers are called network, as in CleanRL's DQN, so the action is the argmax of the outputs.",
    "If it isn't, give --head.",
    option="head",
)


def recognise(weights: SavedWeights) -> Plan | None:
    if match := weights.find(r"(.*)action_scale"):
        return _squashed_actor(weights, root=match[1])
    if weights.find(r"(.*\.)?actor_mean\.0\.weight"):  # PPO with continuous actions
        plan = choose_network(weights).plan("CleanRL")
        plan.assume(_LOST_NORMALIZER)
        return plan
    if match := weights.find(r"((?:model_weights\.)?)network\.0\.weight"):
        return _q_network(weights, root=match[1])
    return None


def _squashed_actor(weights: SavedWeights, root: str) -> Plan:
    """DDPG, TD3 and SAC act by `tanh(output) * action_scale + action_bias`."""
    chosen = choose_network(weights, within=root)
    if chosen.is_critic or chosen.chain[-1].container != root:  # The scale is another network's.
        if chosen.is_critic or root:
            weights.skip(r".*action_(scale|bias)")
        return chosen.plan("CleanRL")
    half = weights.take(f"{root}action_scale")
    middle = weights.take(f"{root}action_bias") if weights.has(f"{root}action_bias") else np.zeros(0)
    if half.shape != middle.shape:
        raise tensor_refusal(f"{root}action_scale", half)
    plan = chosen.plan("CleanRL")
    head = Head("tanh", middle - half, middle + half, log_std=plan.head.log_std)
    plan.set_head(head, "action_scale and action_bias")
    if half.size != 1:  # A single scale may serve any number of actions, but several show how many there are.
        plan.second_half = "actions"
    return plan


def _q_network(weights: SavedWeights, root: str) -> Plan | None:
    """DQN and C51 have one Sequential called `network`, and no other layers."""
    atoms = weights.take(f"{root}atoms") if f"{root}atoms" in weights.tensors else None
    chosen = choose_network(weights)
    *hidden, last = chosen.chain
    if (
        label(chosen.chain) != f"{root}network"
        or len(chosen.chain) < len(weights.layers)
        or last.n_outputs < 2
    ):
        return None
    plan = chosen.plan("CleanRL")
    if plan.head.log_std is not None or (root and atoms is None):
        return None
    plan.set_head(Head("argmax", atoms=atoms), "the layout of CleanRL's DQN")
    has_suffix = weights.path is not None and weights.path.suffix == ".cleanrl_model"
    if has_suffix or atoms is not None or [layer.n_outputs for layer in hidden] == _DQN_WIDTHS:
        plan.custom_forward = False
    else:
        plan.assume(_IS_DQN)  # Anyone might call a module `network`.
    return plan
