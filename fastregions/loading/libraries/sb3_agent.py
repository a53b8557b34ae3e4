"""The networks of a Stable-Baselines3 or sb3-contrib agent, from its tensors and settings."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ...errors import PolicyError
from ...policy.head import Head
from ...policy.info import VALUE_ITSELF
from ...policy.policy import Policy
from ...support.arrays import real_array
from ...support.file_faults import damaged
from ..containers.named_tensors import NamedTensor
from ..load_options import LoadOptions, with_evidence
from ..spaces import Space
from ..weights.companions import refuse_unmappable, refuse_untaken
from ..weights.generic import choose
from ..weights.parts import Activate, Dense, Parts, Scale, dense_parts
from ..weights.plan import Plan, realise
from ..weights.saved_weights import SavedWeights
from .sb3_data import Settings

ON_POLICY, _SAC, _TD3 = "PPO, A2C or TRPO", "SAC, TQC or CrossQ", "TD3 or DDPG"
LIBRARY_MODULE = re.compile(r"(stable_baselines3|sb3_contrib)\.(\w+|common\.maskable)\.policies")
FLATTENING = re.compile(r"<class 'stable_baselines3\.common\.torch_layers\.(Flatten|Combined)Extractor'>")
# A family's actor, as the modules that it runs through.
_ACTORS = {
    ON_POLICY: ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"),
    "ARS": ("action_net",),
    _SAC: ("actor.latent_pi", "actor.mu"),
    _TD3: ("actor.mu",),
    "DQN": ("q_net.q_net",),
    "QR-DQN": ("quantile_net.quantile_net",),
}
_VALUE = ("mlp_extractor.shared_net", "mlp_extractor.value_net", "value_net")
_OTHER_NETWORKS = (
    r"(critic|\w+_target\.|(mlp_extractor\.)?(value|policy)_net\.|action_net\.|actor\.|log_std|sde_).*"
)


@dataclass(frozen=True)
class Agent:
    tensors: dict[str, NamedTensor]
    observations: Space
    actions: Space
    settings: Settings
    module: str  # that of its policy's class
    is_linear: bool  # ARS has a class for that

    @property
    def family(self) -> str:
        def has(prefix: str) -> bool:
            return any(name.startswith(prefix) for name in self.tensors)

        if has("action_net."):
            return ON_POLICY if has("value_net.") else "ARS"
        if has("actor.mu."):
            return _SAC if has("actor.log_std") else _TD3
        for family in ("DQN", "QR-DQN"):
            if has(_ACTORS[family][0]):
                return family
        raise PolicyError(
            "its policy is of no algorithm that fastregions knows. Pass the live model to load_policy."
        )

    def modules(self, network: str | None) -> tuple[str, ...]:
        actor = _ACTORS[self.family]
        if network in (None, "actor", "policy", *actor):
            return actor
        if self.family == ON_POLICY and network in ("value", "critic", *_VALUE):
            return _VALUE
        critics = sorted({name.split(".")[1] for name in self.tensors if name.startswith("critic.qf")})
        if critics and network in ("critic", "value", *critics):
            return (f"critic.{network if network in critics else critics[0]}",)
        choices = ["actor", *["value"] * (self.family == ON_POLICY), *critics]
        raise PolicyError(f"it has no network '{network}'. Choose: {', '.join(choices)}.")

    def n_action_inputs(self, network: str | None) -> int:
        return self.actions.size if self.modules(network)[0].startswith("critic.") else 0


def agent_policy(agent: Agent, options: LoadOptions, file_format: str) -> Policy:
    """Without its normaliser."""
    modules, is_standard = agent.modules(options.network), bool(LIBRARY_MODULE.fullmatch(agent.module))
    weights = SavedWeights(agent.tensors, None, None, LoadOptions(norm=options.norm))
    weights.epsilons["BatchRenorm"] = agent.settings.batch_norm_eps
    activation, how = _activation(agent, is_standard)
    extractor = _extractor(agent, weights, modules)
    parts = _layers(weights, modules, activation)
    if any(isinstance(part, Activate) and not part.own for part in parts):
        options.require_activation(how)
    n_actions = agent.n_action_inputs(options.network)
    if extractor and n_actions:
        raise PolicyError(
            "its critic joins the action to extracted features. Pass the live critic to load_policy."
        )
    parts = [*_input_scaling(agent, n_actions), *extractor, *parts, *_readout(agent, parts, modules)]
    is_actor = modules == _ACTORS[agent.family]
    head = _head(agent, options) if is_actor else Head()
    how_head = (
        "the algorithm and its action space"
        if is_actor
        else VALUE_ITSELF + ", of the state and then the action" * bool(n_actions)
    )
    plan = Plan(
        agent.family,
        parts,
        head,
        how_head,
        normalizer_from="none",
        doubts=weights.doubts | _doubts(agent, is_standard, extractor),
    )
    is_known = is_standard and activation and not extractor
    given = (
        LoadOptions()
        if is_known
        else LoadOptions(options.activation, skips=options.skips if extractor or not is_standard else None)
    )
    policy = realise(plan, given, file_format)
    bounds = agent.observations.state_bounds
    if bounds and n_actions and agent.actions.bounds:
        bounds = np.r_[bounds[0], agent.actions.bounds[0]], np.r_[bounds[1], agent.actions.bounds[1]]
    low, high = bounds or (None, None)
    policy = replace(policy, info=replace(policy.info, state_low=low, state_high=high))
    return with_evidence(policy, activation=how) if is_known and policy.hidden else policy


def _activation(agent: Agent, is_standard: bool) -> tuple[str | None, str]:
    """Its name and where that is from; or None, and why."""
    named = agent.settings.activation_fn
    if not is_standard:
        return None, f"its policy class, from {agent.module}, may set any activation"
    if named is None:
        return "tanh" if agent.family == ON_POLICY else "relu", f"the default of {agent.module}"
    if found := re.fullmatch(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", str(named)):
        return found[1], "policy_kwargs.activation_fn"
    return None, f"its activation, {named}, is custom code"


def _layers(weights: SavedWeights, modules: tuple[str, ...], activation: str | None) -> Parts:
    parts: Parts = []
    for module in modules:
        if module in weights.layers:
            parts.append(weights.dense(module))
        else:
            parts += weights.sequence(module, module != modules[-1], activation)
    own = "|".join(re.escape(f"{module}.") for module in modules)
    weights.pass_over(rf"(?!{own}){_OTHER_NETWORKS}")
    refuse_untaken(weights)
    if not dense_parts(parts):
        raise damaged("its actor has no layers")
    return parts


def _extractor(agent: Agent, weights: SavedWeights, modules: tuple[str, ...]) -> Parts:
    """What comes before the network's own layers. Its code isn't in the file, so only dense layers can be."""
    named, owner = agent.settings.features_extractor_class, modules[0].partition(".")[0]
    own = (f"{owner}.", "vf_" if modules == _VALUE else "pi_", "")
    prefix = next((found for each in own if weights.has(found := f"{each}features_extractor.")), None)
    weights.pass_over(r"(.*[._])?features_extractor\..*")
    if prefix is None:
        agent.observations.boxes  # noqa: B018 (it refuses any other space)
        if named is None or FLATTENING.fullmatch(str(named)):
            return []
    else:
        refuse_unmappable(inner := weights.inside(prefix))
        if agent.observations.kind == "Box":
            parts = choose(inner).plan(activate_last=True).parts
            refuse_untaken(inner)
            weights.doubts |= inner.doubts
            return parts
    raise PolicyError(
        f"it uses the features extractor {named}, whose code isn't in the file. "
        "Pass the live model to fastregions.load_policy."
    )


def _input_scaling(agent: Agent, n_actions: int) -> Parts:
    """Images are divided by 255, and a critic sees actions rescaled to ±1."""
    boxes = agent.observations.boxes.values()
    factor = np.concatenate(
        [
            np.full(box.size, 1 / 255 if box.is_image and agent.settings.normalize_images else 1.0)
            for box in boxes
        ]
    )
    shift = np.zeros(len(factor))
    if n_actions and agent.actions.bounds:
        low, high = agent.actions.bounds
        with np.errstate(all="ignore"):
            factor, shift = np.r_[factor, 2 / (high - low)], np.r_[shift, (low + high) / (low - high)]
    return [Scale(factor, shift)] if (factor != 1).any() or shift.any() else []


def _readout(agent: Agent, parts: Parts, modules: tuple[str, ...]) -> Parts:
    """A last layer that turns several outputs for each action into one."""
    n_outputs, n_options = len(dense_parts(parts)[-1].weight), sum(agent.actions.counts)
    if modules[0].startswith("critic.") and n_outputs > 1:
        return [Dense("the mean of its quantiles", np.full((1, n_outputs), 1 / n_outputs))]
    if agent.family == "QR-DQN":
        if not n_options or n_outputs % n_options:
            raise damaged("its quantiles don't fit its actions")
        count = n_outputs // n_options
        return [Dense("the mean of its quantiles", np.tile(np.eye(n_options), count) / count)]
    if agent.actions.kind == "MultiBinary" and n_outputs == 2 * n_options and modules != _VALUE:
        return [Dense("the difference of each pair", np.kron(np.eye(n_options), [-1.0, 1.0]))]
    return []


def _doubts(agent: Agent, is_standard: bool, extractor: Parts) -> dict[str, str]:
    doubts = {}
    if not is_standard:
        doubts["check"] = (
            f"Its custom policy class, from {agent.module}, computes as the standard one does. "
            "Confirm this with --check FILE, or pass the live model."
        )
    if extractor:
        doubts["extractor"] = (
            "Its custom features extractor is its layers in order, each with the activation and no skip. "
            "If not, give --skips, or --activation a name or none for each layer; or pass the live model."
        )
    return doubts


def _head(agent: Agent, options: LoadOptions) -> Head:
    space, settings, family = agent.actions, agent.settings, agent.family
    tensors = {name: tensor.values for name, tensor in agent.tensors.items()}
    if space.kind == "Discrete":
        return Head("softmax" if family == ON_POLICY else "argmax")
    if space.kind == "MultiDiscrete":
        return Head("softmax", groups=space.counts)
    if space.kind == "MultiBinary":
        return Head("binary")
    if (bounds := space.bounds or options.action_bounds) is None:
        raise PolicyError(
            "its action bounds were saved only in part. Give them with --action-bounds LOW HIGH."
        )
    head = Head("clip", *bounds)
    if family == "ARS":
        squashed = not agent.is_linear if settings.squash_output is None else settings.squash_output
        return replace(head, kind="tanh") if squashed else head
    if family != ON_POLICY or settings.squash_output:
        head = replace(head, kind="tanh")
    if "actor.mu.0.weight" in tensors and family == _SAC:
        head = replace(head, mean_clip=settings.clip_mean)
    if "actor.log_std.weight" in tensors:
        if any(name.endswith("ra_mean") for name in tensors):
            return head  # CrossQ's spread reads features after a BatchRenorm, which a head can't hold
        weight, bias = tensors["actor.log_std.weight"], tensors.get("actor.log_std.bias")
        return replace(head, std_weight=weight, log_std=bias, log_std_range=np.array([-20.0, 2.0]))
    log_std = tensors.get("log_std", tensors.get("actor.log_std"))
    if log_std is None or any("sde_features" in name or name.endswith("ra_mean") for name in tensors):
        return head
    if not settings.use_sde:
        return replace(head, log_std=log_std)
    log_std = np.minimum(real_array(log_std, "log_std"), 700.0)
    scales = np.exp(log_std)
    if settings.use_expln:
        scales = np.where(log_std > 0, np.log1p(abs(log_std)) + 1, scales)
    return replace(head, sde_std=scales)
