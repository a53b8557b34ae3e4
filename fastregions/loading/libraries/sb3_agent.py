"""Build the actor or a critic of a Stable-Baselines3 or sb3-contrib agent from its tensors and settings."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ...errors import PolicyError
from ...policy.assumption import Assumption
from ...policy.head import Head
from ...policy.policy import Policy
from ...support.arrays import real_array
from ...support.file_faults import damaged
from ..containers.named_tensors import NamedTensor
from ..evidence import with_evidence, with_info
from ..load_options import LoadOptions
from ..refusals import require_small_matrix
from ..spaces import GymSpace, with_discrete_inputs
from ..weights.generic_plan import choose_network
from ..weights.leftover_tensors import refuse_unmappable, refuse_untaken
from ..weights.parts import Dense, Parts, Scale, dense_parts
from ..weights.plan import Plan, build_policy
from ..weights.recurrent_layers import take_recurrent
from ..weights.saved_weights import SavedWeights
from .sb3_data import PolicyKwargs

# Algorithms whose policies are laid out alike form a family.
ON_POLICY = "PPO, A2C or TRPO"
_SAC = "SAC, TQC or CrossQ"
_TD3 = "TD3 or DDPG"
# The modules that a state passes through, in each family's actor and in an on-policy value network.
_ACTOR_MODULES = {
    ON_POLICY: ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"),
    "ARS": ("action_net",),
    _SAC: ("actor.latent_pi", "actor.mu"),
    _TD3: ("actor.mu",),
    "DQN": ("q_net.q_net",),
    "QR-DQN": ("quantile_net.quantile_net",),
}
_VALUE_MODULES = ("mlp_extractor.shared_net", "mlp_extractor.value_net", "value_net")
_ANY_NETWORK = (
    r"(critic|\w+_target\.|(mlp_extractor\.)?(value|policy)_net\.|action_net\.|actor\.|log_std|sde_).*"
)
FLATTENING = re.compile(r"<class 'stable_baselines3\.common\.torch_layers\.(Flatten|Combined)Extractor'>")
_PLAIN_EXTRACTOR = Assumption(
    "extractor",
    "Its custom features extractor is its layers in order, each with the activation and no skip.",
    "If not, give --skips, or --activation a name or none for each layer; or pass the live model.",
    related_options=("skips", "activation"),
)


@dataclass(frozen=True)
class Sb3Agent:
    """What is known of an agent, whether it was saved or is live."""

    tensors: dict[str, NamedTensor]
    observations: GymSpace
    actions: GymSpace
    kwargs: PolicyKwargs
    policy_module: str  # the Python module that defines its policy's class
    is_linear: bool = False  # whether that class is ARSLinearPolicy

    @property
    def has_standard_class(self) -> bool:
        pattern = r"(stable_baselines3|sb3_contrib)\.(\w+|common\.(maskable|recurrent))\.policies"
        return bool(re.fullmatch(pattern, self.policy_module))

    @property
    def family(self) -> str:
        def has(prefix: str) -> bool:
            return any(name.startswith(prefix) for name in self.tensors)

        if has("action_net."):
            return ON_POLICY if has("value_net.") else "ARS"
        if has("actor.mu."):
            return _SAC if has("actor.log_std") else _TD3
        for family in ("DQN", "QR-DQN"):
            if has(_ACTOR_MODULES[family][0]):
                return family
        raise PolicyError(
            "its policy is of no algorithm that fastregions knows. Pass the live model to load_policy."
        )

    def modules(self, options: LoadOptions) -> tuple[str, ...]:
        """Returns the modules of the network that the user wants."""
        q_networks = {name.split(".")[1] for name in self.tensors if name.startswith("critic.qf")}
        critics = ["value"] if self.family == ON_POLICY else sorted(q_networks)
        network = choose_sb3_network(options, critics)
        if network == "actor":
            return _ACTOR_MODULES[self.family]
        return _VALUE_MODULES if network == "value" else (f"critic.{network}",)

    def n_action_inputs(self, options: LoadOptions) -> int:
        """Returns how many of the wanted network's inputs are actions. Only a Q network has any."""
        return self.actions.size if self.modules(options)[0].startswith("critic.") else 0


def choose_sb3_network(options: LoadOptions, critics: list[str]) -> str:
    """Returns "actor", or one of the names in `critics`."""
    if options.wants_actor:
        return "actor"
    if options.wants_critic and critics:
        return critics[0]
    if options.network not in critics:
        raise PolicyError(f"it has no network '{options.network}'. Choose: {', '.join(['actor', *critics])}.")
    return options.network


def agent_policy(agent: Sb3Agent, options: LoadOptions, file_format: str) -> Policy:
    """Returns the wanted network, without its normaliser."""
    modules = agent.modules(options)
    n_actions = agent.n_action_inputs(options)
    epsilons = {"BatchRenorm": agent.kwargs.batch_norm_eps}
    weights = SavedWeights(agent.tensors, LoadOptions(), epsilons=epsilons)
    activation, activation_evidence = _activation(agent)
    extractor = _extractor(agent, weights, modules, options)
    memory = _memory(weights, is_critic=modules == _VALUE_MODULES)
    plan = Plan(
        agent.family, _layers(weights, modules, activation), normalizer_evidence="none", counts_actions=True
    )
    if not plan.knows_activations:
        options.require_activation(activation_evidence)
    if extractor and n_actions:
        raise PolicyError(
            "its critic joins the action to extracted features. Pass the live critic to load_policy."
        )
    readout = _readout(agent, plan.parts, modules)
    plan.parts = [*_input_scaling(agent, n_actions), *extractor, *memory, *plan.parts, *readout]
    if options.wants_actor:
        plan.set_head(_head(agent, options), "the algorithm and its action space")
    else:
        plan.set_critic("of the state and then the action" if n_actions else "")

    plan.assumed += weights.assumed
    if not agent.has_standard_class:
        fact = f"Its custom policy class, from {agent.policy_module}, computes as the standard one does."
        plan.assume(
            Assumption("policy class", fact, "Confirm this with --check FILE, or pass the live model.")
        )
    if extractor:
        plan.assume(_PLAIN_EXTRACTOR)
    # The archive wins over every option but those that describe the user's own code.
    if extractor or not agent.has_standard_class:
        policy = build_policy(plan, LoadOptions(options.activation, skips=options.skips), file_format)
    elif activation is None:
        policy = build_policy(plan, LoadOptions(options.activation), file_format)
    else:
        policy = build_policy(plan, LoadOptions(), file_format)
        if policy.hidden:
            policy = with_evidence(policy, activation=activation_evidence)

    bounds = agent.observations.state_bounds()
    if not bounds:
        return policy
    low, high = np.hstack([bounds, agent.actions.bounds]) if n_actions and agent.actions.bounds else bounds
    return with_discrete_inputs(with_info(policy, state_low=low, state_high=high), agent.observations)


def _activation(agent: Sb3Agent) -> tuple[str | None, str]:
    """Returns the activation's name and how it is known; or None, and why it isn't."""
    activation_fn = agent.kwargs.activation_fn
    if not agent.has_standard_class:
        return None, f"its policy class, from {agent.policy_module}, may set any activation"
    if activation_fn is None:
        return "tanh" if agent.family == ON_POLICY else "relu", f"the default of {agent.policy_module}"
    if match := re.fullmatch(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", str(activation_fn)):
        return match[1], "policy_kwargs.activation_fn"
    return None, f"its activation, {activation_fn}, is custom code"


def _memory(weights: SavedWeights, is_critic: bool) -> Parts:
    """Take RecurrentPPO's LSTM. Its critic has one of its own, shares the actor's, or has a layer instead."""
    if not weights.has("lstm_actor."):
        return []
    own, other = "lstm_actor", "lstm_critic"
    if is_critic and (weights.has("lstm_critic.") or "critic" in weights.layers):
        own, other = other, own
    weights.skip(rf"{other}\..*")
    return [*take_recurrent(weights, own)] or [weights.dense("critic")]


def _layers(weights: SavedWeights, modules: tuple[str, ...], activation: str | None) -> Parts:
    """Take the layers of `modules`, and refuse any tensor that belongs to no known network."""
    parts: Parts = []
    for module in modules:
        if module in weights.layers:
            parts.append(weights.dense(module))
        else:
            parts += weights.sequence(module, activate_last=module != modules[-1], activation=activation)
    wanted = "|".join(re.escape(f"{module}.") for module in modules)
    weights.skip(rf"(?!{wanted}){_ANY_NETWORK}")
    refuse_untaken(weights)
    if not dense_parts(parts):
        raise damaged("its actor has no layers")
    return parts


def _extractor(
    agent: Sb3Agent, weights: SavedWeights, modules: tuple[str, ...], options: LoadOptions
) -> Parts:
    """Take the features extractor. Its code isn't in the file, so only a chain of dense layers is read."""
    extractor_class = agent.kwargs.features_extractor_class
    owners = (modules[0].partition(".")[0] + ".", "vf_" if modules == _VALUE_MODULES else "pi_", "")
    prefix = next(filter(weights.has, (f"{owner}features_extractor." for owner in owners)), None)
    weights.skip(r"(.*[._])?features_extractor\..*")
    if prefix is None:
        agent.observations.boxes()  # This refuses any other space, which would be the true cause.
        if extractor_class is None or FLATTENING.fullmatch(str(extractor_class)):
            return []
    else:
        # Its norms are the user's own, so --norm describes them and `batch_norm_eps` doesn't.
        extractor = replace(weights.inside(prefix), options=LoadOptions(norm=options.norm), epsilons={})
        refuse_unmappable(extractor)
        if agent.observations.kind == "Box":
            parts = choose_network(extractor).plan(activate_last=True).parts
            refuse_untaken(extractor)
            weights.assumed += extractor.assumed
            return parts
    raise PolicyError(
        f"it uses the features extractor {extractor_class}, whose code isn't in the file. "
        "Pass the live model to fastregions.load_policy."
    )


def _input_scaling(agent: Sb3Agent, n_actions: int) -> Parts:
    """Images are divided by 255, and a critic sees actions rescaled to ±1."""
    factors = [
        np.full(box.size, 1 / 255 if box.is_image and agent.kwargs.normalize_images else 1.0)
        for box in agent.observations.boxes().values()
    ]
    factor = np.concatenate(factors)
    shift = np.zeros(len(factor))
    if n_actions and agent.actions.bounds:
        low, high = agent.actions.bounds
        with np.errstate(all="ignore"):
            factor = np.r_[factor, 2 / (high - low)]
            shift = np.r_[shift, (low + high) / (low - high)]
    return [Scale(factor, shift)] if (factor != 1).any() or shift.any() else []


def _readout(agent: Sb3Agent, parts: Parts, modules: tuple[str, ...]) -> Parts:
    """Returns a last layer that turns several outputs for each action into one, where that is needed."""
    n_outputs = len(dense_parts(parts)[-1].weight)
    n_options = sum(agent.actions.counts)
    if modules[0].startswith("critic.") and n_outputs > 1:  # TQC
        return [Dense("the mean of its quantiles", np.full((1, n_outputs), 1 / n_outputs))]
    if agent.family == "QR-DQN":
        if not n_options or n_outputs % n_options:
            raise damaged("its quantiles don't fit its actions")
        require_small_matrix(n_options, n_outputs)
        n_quantiles = n_outputs // n_options
        return [Dense("the mean of its quantiles", np.tile(np.eye(n_options), n_quantiles) / n_quantiles)]
    if agent.actions.kind == "MultiBinary" and n_outputs == 2 * n_options and modules != _VALUE_MODULES:
        # MaskablePPO has a logit for 0 and another for 1.
        require_small_matrix(n_options, n_outputs)
        return [Dense("the difference of each pair", np.kron(np.eye(n_options), [-1.0, 1.0]))]
    return []


def _head(agent: Sb3Agent, options: LoadOptions) -> Head:
    match agent.actions.kind:
        case "Discrete":
            return Head("softmax" if agent.family == ON_POLICY else "argmax")
        case "MultiDiscrete":
            return Head("softmax", groups=agent.actions.counts)
        case "MultiBinary":
            return Head("binary")
    bounds = agent.actions.bounds or options.action_bounds
    if bounds is None:
        raise PolicyError(
            "its action bounds were saved only in part. Give them with --action-bounds LOW HIGH."
        )
    squashes = agent.kwargs.squash_output
    if agent.family == "ARS":
        if squashes is None:
            squashes = not agent.is_linear
        return Head("tanh" if squashes else "clip", *bounds)
    head = Head("tanh" if squashes or agent.family != ON_POLICY else "clip", *bounds)
    if agent.family == _SAC and "actor.mu.0.weight" in agent.tensors:  # With gSDE, a Hardtanh follows.
        head = replace(head, mean_clip=agent.kwargs.clip_mean or None)
    return _with_spread(head, agent)


def _with_spread(head: Head, agent: Sb3Agent) -> Head:
    """Add the Gaussian's spread, unless it is computed from features that a `Head` doesn't see."""
    tensors = {name: tensor.values for name, tensor in agent.tensors.items()}
    if any(name.endswith("ra_mean") for name in tensors):  # CrossQ's comes after a BatchRenorm.
        return head
    if "actor.log_std.weight" in tensors:
        weight = tensors["actor.log_std.weight"]
        bias = tensors.get("actor.log_std.bias", np.zeros(weight.shape[:1]))
        return replace(head, std_weight=weight, log_std=bias, log_std_range=np.array([-20.0, 2.0]))
    log_std = tensors.get("log_std", tensors.get("actor.log_std"))
    if log_std is None or any("sde_features" in name for name in tensors):
        return head
    if not agent.kwargs.use_sde:
        return replace(head, log_std=log_std)
    log_std = np.minimum(real_array(log_std, "log_std"), 700.0)  # A larger one would overflow.
    scales = np.exp(log_std)
    if agent.kwargs.use_expln:
        scales = np.where(log_std > 0, np.log1p(abs(log_std)) + 1, scales)
    return replace(head, sde_std=scales)
