"""A live Stable-Baselines3 model or policy. One with code of the user's own is traced."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.distributions import BernoulliDistribution
from stable_baselines3.common.vec_env import VecFrameStack, unwrap_vec_wrapper
from torch import nn

from ...errors import PolicyError
from ...policy.normalizer import Normalizer
from ...policy.policy import Policy
from ..containers.named_tensors import named_tensors
from ..graphs.torch_module import trace_module
from ..load_options import LoadOptions, Reader, assuming, with_evidence
from ..normalizers import Scaling, from_vecnormalize, with_given_normalizer, with_scaling
from ..spaces import read_space
from .sb3 import without_vecnormalize
from .sb3_agent import FLATTENING, LIBRARY_MODULE, Agent, agent_policy
from .sb3_data import Settings

_ALONE = (
    "It wasn't trained under VecNormalize, which a policy alone doesn't show. Pass the whole model, give "
    "--normalizer FILE, or confirm this with --no-normalizer."
)
_WRAPPED = (
    "Its environment has Gymnasium's NormalizeObservation, so this map is in normalised units. For raw "
    "states, give that wrapper's statistics with --normalizer FILE."
)
_UNTRACED = (
    "It computes what its settings say, though its forward pass couldn't be followed to confirm that. "
    "Confirm this with --check FILE."
)
# Those whose settings a trace has confirmed, so that recording needn't trace at every epoch.
_AS_BUILT: WeakKeyDictionary[Any, tuple[str, str | None]] = WeakKeyDictionary()


def open_live_sb3(source: Any, options: LoadOptions) -> Reader:
    if isinstance(source, nn.Module) and not _is_whole_policy(source):
        return trace_module(source, options)  # an actor or a Q network by itself
    model, module = (None, source) if isinstance(source, nn.Module) else (source, source.policy)
    agent = _agent(module)

    def read(options: LoadOptions) -> Policy:
        policy, n_actions = _network(module, agent, options)
        if options.normalizer is not None:
            return with_given_normalizer(policy, options, n_actions)
        if model is None:
            return assuming(policy, _ALONE)
        return _with_own_normalizer(policy, model, agent, n_actions)

    return read


def _network(module: Any, agent: Agent, options: LoadOptions) -> tuple[Policy, int]:
    """The policy, and how many of its inputs are actions.

    Its settings give the spread too, but only a trace shows whether it was edited after it was built.
    """
    if not _is_standard(module):
        return _traced(module, agent, options)
    try:
        policy = agent_policy(agent, options, "Stable-Baselines3 model")
    except PolicyError:
        return _traced(module, agent, options)
    n_actions = agent.n_action_inputs(options.network)
    built = repr(module), options.network
    if _AS_BUILT.get(module) == built:
        return policy, n_actions
    try:
        traced = _traced(module, agent, options)[0]
    except PolicyError:
        return assuming(policy, _UNTRACED), n_actions
    if not _act_alike(policy, traced):
        return traced, n_actions
    _AS_BUILT[module] = built
    return policy, n_actions


def _act_alike(first: Policy, second: Policy) -> bool:
    states = np.random.default_rng(0).standard_normal((256, first.state_dim))
    states *= np.geomspace(0.1, 100, len(states))[:, None]
    has_options = first.head.discrete and first.network.n_outputs == second.network.n_outputs
    ours, theirs = (
        each.head.probabilities(each.output(states)) if has_options else each.act(states)
        for each in (first, second)
    )
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def _with_own_normalizer(policy: Policy, model: Any, agent: Agent, n_actions: int) -> Policy:
    env, last, original = (
        model.get_env(),
        *(vars(model).get(f"_last{each}_obs") for each in ("", "_original")),
    )
    if env is not None and any(env.env_is_wrapped(NormalizeObservation)):
        policy = assuming(policy, _WRAPPED)
    if (wrapper := model.get_vec_normalize_env()) is not None:
        scaling = from_vecnormalize(wrapper)
        if scaling and unwrap_vec_wrapper(env, VecFrameStack) and len(env.observation_space.shape or ()) == 1:
            own = scaling.normalizer
            n_frames = env.observation_space.shape[0] // len(own.mean)
            scaling = Scaling(Normalizer(np.tile(own.mean, n_frames), np.tile(own.std, n_frames), own.clip))
        return with_evidence(with_scaling(policy, scaling, n_actions), normalizer="its VecNormalize")
    if env is not None and last is not None and (original is None or hasattr(model, "replay_buffer")):
        return with_evidence(policy, normalizer="none: its environment has no VecNormalize")
    return without_vecnormalize(policy, agent, last, original)  # it was trained in some other environment


def _is_whole_policy(module: nn.Module) -> bool:
    return any(
        hasattr(module, name) for name in ("action_net", "actor", "q_net_target", "quantile_net_target")
    )


def _agent(module: Any) -> Agent:
    actor = getattr(module, "actor", module)
    has_tanh = isinstance(net := getattr(module, "action_net", None), nn.Sequential) and isinstance(
        net[-1], nn.Tanh
    )
    settings = Settings(
        activation_fn=str(_activation_class(module)),
        normalize_images=module.normalize_images,
        squash_output=module.squash_output or has_tanh,
        use_sde=getattr(actor, "use_sde", False),
        use_expln=getattr(getattr(actor, "action_dist", None), "use_expln", False),
        clip_mean=getattr(actor, "clip_mean", 2.0),
        batch_norm_eps=next((each.eps for each in module.modules() if hasattr(each, "ra_mean")), 1e-3),
    )
    spaces = read_space(module.observation_space), read_space(module.action_space)
    return Agent(named_tensors(module.state_dict()), *spaces, settings, type(module).__module__, False)


def _activation_class(module: Any) -> Any:
    return getattr(module, "activation_fn", nn.ReLU)


def _is_standard(module: Any) -> bool:
    """Whether its settings tell all that it computes, as they would in an archive."""
    activation = _activation_class(module)
    plain = (nn.Linear, nn.Sequential, nn.Flatten, nn.ModuleDict, nn.Identity, activation)

    def is_known(name: str, part: nn.Module) -> bool:
        if name.endswith("features_extractor"):
            return bool(FLATTENING.fullmatch(str(type(part))))
        is_head = type(part) in (nn.Tanh, nn.Hardtanh) and name.rpartition(".")[0].endswith(
            ("mu", "action_net")
        )
        return (
            type(part) in plain
            or is_head
            or type(part).__module__.startswith(("stable_baselines3.", "sb3_contrib."))
        )

    is_named = isinstance(activation, type) and activation.__module__ == "torch.nn.modules.activation"
    is_own = bool(LIBRARY_MODULE.fullmatch(type(module).__module__))
    return is_named and is_own and all(is_known(*entry) for entry in module.named_modules())


class _OnFlatStates(nn.Module):
    def __init__(self, policy: Any, network: str) -> None:
        super().__init__()
        self.policy, self.network = policy, network

    def forward(self, states: torch.NamedTensor) -> Any:
        policy, space = self.policy, self.policy.observation_space
        boxes = getattr(space, "spaces", {"": space})
        *parts, actions = torch.split(
            states, [box.low.size for box in boxes.values()] + [states.shape[1] - _size(boxes)], 1
        )
        shaped = {key: part.reshape(-1, *box.shape) for (key, box), part in zip(boxes.items(), parts)}
        observations = shaped.get("", shaped)
        if self.network == "actor" and _is_bernoulli(policy):
            return policy.get_distribution(observations).distribution.logits
        if self.network == "actor":
            return policy._predict(observations, deterministic=True)  # noqa: SLF001 (what its users override)
        if self.network == "value":
            return policy.predict_values(observations)
        low, high = (
            torch.as_tensor(bound).ravel() for bound in (policy.action_space.low, policy.action_space.high)
        )
        values = policy.critic(observations, 2 * (actions - low) / (high - low) - 1)
        index = int(self.network.removeprefix("qf"))
        return values[index] if isinstance(values, tuple) else values[:, index].mean(1, keepdim=True)


def _is_bernoulli(module: Any) -> bool:
    return isinstance(getattr(module, "action_dist", None), BernoulliDistribution)


def _size(boxes: dict[str, Any]) -> int:
    return sum(box.low.size for box in boxes.values())


def _traced(module: Any, agent: Agent, options: LoadOptions) -> tuple[Policy, int]:
    """The policy, and how many of its inputs are actions."""
    n_critics = getattr(getattr(module, "critic", None), "n_critics", 0)
    choices = [
        "actor",
        *(f"qf{index}" for index in range(n_critics)),
        *["value"] * hasattr(module, "predict_values"),
    ]
    synonyms = {None: "actor", "policy": "actor"} | dict.fromkeys(("critic", "value"), "".join(choices[1:2]))
    if (network := synonyms.get(options.network, options.network)) not in choices:
        raise PolicyError(f"it has no network '{options.network}'. Choose: {', '.join(choices)}.")
    n_actions = agent.actions.size * str(network).startswith("qf")
    low, high = agent.observations.state_bounds or ((), ())
    bounds = agent.actions.bounds if network == "actor" else None
    head = "binary" if network == "actor" and _is_bernoulli(module) else None
    given = LoadOptions(head=head, action_bounds=bounds, input_shape=(len(low) + n_actions,))
    policy = trace_module(_OnFlatStates(module, str(network)), given)(given)
    policy = replace(policy, info=replace(policy.info, assumed=()))  # the head is known here
    if not n_actions:
        policy = replace(
            policy, info=replace(policy.info, state_low=np.asarray(low), state_high=np.asarray(high))
        )
    return policy, n_actions
