"""CleanRL: the attribute names of its single-file agents."""

from dataclasses import replace

import numpy as np

from ...policy.head import Head
from ..refusals import refuse_tensor
from ..weights.chains import label
from ..weights.generic import choose
from ..weights.plan import Plan
from ..weights.saved_weights import SavedWeights

LOST_NORMALIZER = (
    "CleanRL's PPO normalises observations but doesn't save how, so this map is in normalised units. "
    "For raw states, give the statistics with --normalizer FILE."
)
_ARGMAX = (
    "Its layers are called network, as in CleanRL's DQN, so the action is the argmax of the outputs. "
    "If it isn't, give --head."
)


def recognise(weights: SavedWeights) -> Plan | None:
    if found := weights.find(r"(.*)action_scale"):
        return _squashed(weights, found[1])
    if weights.find(r"(.*\.)?actor_mean\.0\.weight"):
        chosen = choose(weights)
        plan = chosen.plan("CleanRL")
        return replace(plan, doubts=plan.doubts | {"normalizer": LOST_NORMALIZER})
    if found := weights.find(r"((?:model_weights\.)?)network\.0\.weight"):
        return _q_network(weights, found[1])
    return None


def _squashed(weights: SavedWeights, root: str) -> Plan:
    """DDPG, TD3 and SAC: `tanh(output) * action_scale + action_bias`."""
    chosen = choose(weights, within=root)
    if chosen.is_value or chosen.chain[-1].container != root:
        weights.pass_over(r".*action_(scale|bias)" if chosen.is_value or root else "")
        return chosen.plan("CleanRL")
    half = weights.take(f"{root}action_scale")
    middle = weights.take(f"{root}action_bias") if weights.has(f"{root}action_bias") else np.zeros(0)
    if half.shape != middle.shape:
        raise refuse_tensor(f"{root}action_scale", half)
    plan = chosen.plan("CleanRL")
    head = Head("tanh", middle - half, middle + half, log_std=plan.head.log_std)
    second_half = plan.second_half if half.size == 1 else None  # one scale may serve any number of actions
    return replace(plan, head=head, head_from="action_scale and action_bias", second_half=second_half)


def _q_network(weights: SavedWeights, root: str) -> Plan | None:
    atoms = weights.take(f"{root}atoms") if f"{root}atoms" in weights.tensors else None
    chosen = choose(weights)
    chain = chosen.chain
    if label(chain) != f"{root}network" or len(chain) < len(weights.layers) or len(chain[-1].weight) < 2:
        return None
    plan = chosen.plan("CleanRL")
    if plan.head.log_std is not None or (root and atoms is None):
        return None
    is_named = weights.path is not None and weights.path.suffix == ".cleanrl_model"
    is_sure = is_named or atoms is not None or [len(layer.weight) for layer in chain[:-1]] == [120, 84]
    return replace(
        plan,
        head=Head("argmax", atoms=atoms),
        head_from="the layout of CleanRL's DQN",
        free_form=not is_sure,
        doubts=plan.doubts | ({} if is_sure else {"head": _ARGMAX}),
    )
