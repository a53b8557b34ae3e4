"""Recognise d3rlpy. Its files hold a state dict for each module, and the modules show the algorithm."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ...errors import PolicyError
from ...policy.activations import Activation
from ...policy.assumption import Assumption
from ...policy.head import Head
from ...policy.normalizer import Normalizer
from ...space.real_states import NORMALIZER_STDS
from ...support.arrays import Array, real_array
from ...support.file_faults import damaged, structured
from ..refusals import require_small_matrix
from ..return_distributions import has_several_actions
from ..weights.leftover_tensors import refuse_untaken
from ..weights.parts import Activate, Branches, Dense, JoinState, Parts, Residual, Scale, dense_parts
from ..weights.plan import UNIT_BOUNDS, WHOLE_HEAD, Plan
from ..weights.saved_weights import SavedWeights
from .d3rlpy_encoders import encoder_parts
from .d3rlpy_settings import D3rlpySettings, has_own_settings, read_settings

_MODULE = r"_?(policy|imitator|transformer|q_funcs\.0|q_func\._q_funcs\.0)\._encoder\..*"
_LOG_STD_RANGE = np.array([-20.0, 2.0])
_GREEDY_QUANTILES = 32
_MOST_QUANTILES = 4096
_MOST_USUAL_ACTIONS = 18  # Atari's
_PER_ACTION = "If it has several quantiles for each action, give --quantiles N; if not, --quantiles none."
_MEAN_Q = Assumption("return distribution", "Each output is an action's Q-value.", _PER_ACTION, "quantiles")
_EITHER_BC = Assumption(
    "head",
    "BC and DiscreteBC save the same tensors, so it has regions and outputs but no actions.",
    "Give --head tanh for BC, or --head softmax for DiscreteBC.",
    option="head",
)
_USUAL_IQN = Assumption(
    "return distribution",
    f"It acts on {_GREEDY_QUANTILES} quantiles, which is the default n_greedy_quantiles.",
    "If not, give --quantiles N.",
)


def recognise(weights: SavedWeights) -> Plan | None:
    options = weights.options
    if not has_own_settings(weights) and not weights.find(_MODULE):
        return None
    settings = read_settings(weights)
    if not (options.wants_actor or options.wants_critic):
        if settings is None:
            return None
        raise PolicyError(f"it has no network '{options.network}'. Choose: actor, critic or value.")
    # Before version 2.1, the modules' names began with an underscore.
    tensors = {
        re.sub(r"^_(q_func\._)?", "", name): tensor._replace(container="")
        for name, tensor in weights.tensors.items()
    }
    plan = _Algorithm(replace(weights, tensors=tensors), settings).plan()
    plan.assumed += weights.assumed
    return plan


@dataclass
class _Algorithm:
    weights: SavedWeights
    settings: D3rlpySettings | None
    has_custom_encoder: bool = False

    def plan(self) -> Plan:
        self._refuse_unless_one_pass()
        weights = self.weights
        n_action_inputs = 0
        if weights.options.wants_critic:
            plan, n_action_inputs = self._critic()
        elif weights.has("vae_decoder."):
            plan = self._plas()
        elif weights.has("policy."):
            plan = self._actor("policy", "actor_encoder_factory")
        elif weights.has("imitator."):
            plan = self._actor("imitator", "encoder_factory")
        else:
            plan = self._dqn()
        used = {name.partition(".")[0] for name in weights.taken}
        weights.taken.update(name for name in weights.tensors if name.partition(".")[0] not in used)
        refuse_untaken(weights)
        plan.assumed += weights.assumed
        plan.custom_forward = self.has_custom_encoder
        if not plan.knows_activations:
            plan.assume(plan.activation_assumption("Each layer of an encoder has the same activation."))
        if self.settings and weights.options.normalizer is None:
            _add_normalizer(plan, self.settings, n_action_inputs)
        return plan

    def _refuse_unless_one_pass(self) -> None:
        has, layers = self.weights.has, self.weights.layers
        if has("transformer."):
            raise PolicyError("it is a transformer over whole episodes, and so no function of one state.")
        has_gaussian_layer = "policy._logstd" in layers
        if has("imitator.") and has("q_funcs.") and not has("policy."):
            reason = "discrete BCQ, which lets a second network rule actions out"
        elif has_gaussian_layer and (has("vae_decoder.") or has("imitator.")):
            reason = "BEAR, which draws several actions and takes the one that its critic prefers"
        elif has_gaussian_layer and not has("log_temp."):
            reason = "CRR, which draws several actions and chooses among them at random by its critic"
        elif (has("vae_decoder.") or has("imitator.")) and has("policy.") and not self._n_action_inputs:
            reason = "BCQ, which draws several actions and takes the one that its critic prefers"
        elif has("imitator.") and has("policy."):
            raise PolicyError("it is PLAS from an early d3rlpy. Export it with save_policy.")
        else:
            return
        raise PolicyError(f"it is d3rlpy's {reason}. No one pass of a network gives its action.")

    def _n_inputs(self, module: str) -> int:
        """The inputs of a module's first layer, which comes first in its state dict."""
        layers = (layer for name, layer in self.weights.layers.items() if name.startswith(f"{module}."))
        return next((layer.n_inputs for layer in layers), 0)

    @property
    def _n_action_inputs(self) -> int:
        """How many more inputs the critic has than the actor."""
        return max(self._n_inputs("q_funcs") - self._n_inputs("policy"), 0)

    def _encoder(self, module: str, *factories: str) -> Parts:
        factory = self.settings.choice(*factories) if self.settings else None
        parts, is_custom = encoder_parts(self.weights, f"{module}._encoder.", factory)
        self.has_custom_encoder |= is_custom
        return parts

    def _network(self, module: str, factory: str) -> Parts:
        return [*self._encoder(module, factory), self.weights.dense(f"{module}._fc")]

    # Actors.

    def _actor(self, module: str, factory: str) -> Plan:
        weights = self.weights
        if weights.has(f"{module}._mu."):
            return self._gaussian_actor(module, factory)
        plan = Plan("d3rlpy", self._network(module, factory))
        if module == "policy":
            is_discrete = not weights.has("targ_policy.")
        elif self.settings:
            is_discrete = "policy_type" not in self.settings.values and "beta" in self.settings.values
        elif weights.options.head or weights.options.shows_continuous_actions:
            is_discrete = weights.options.has_discrete_head
        else:
            plan.assume(_EITHER_BC)
            return plan
        if is_discrete:
            plan.set_head(Head("softmax"), "its algorithm")
            plan.counts_actions = True
        else:
            self._set_continuous_head(plan, Head("tanh"))
        return plan

    def _gaussian_actor(self, module: str, factory: str) -> Plan:
        weights = self.weights
        parts = self._encoder(module, factory)
        mean = weights.dense(f"{module}._mu")
        plan = Plan("d3rlpy", [*parts, mean])
        self._set_continuous_head(plan, Head("tanh"))
        # Only SAC and its kin add noise before the tanh, as a Head does.
        if f"{module}._logstd" in weights.layers and weights.has("log_temp."):
            plan.parts[-1] = Branches(([mean], [weights.dense(f"{module}._logstd")]))
            plan.second_half = "log-std"
            plan.head = replace(plan.head, log_std=np.zeros(1), log_std_range=_LOG_STD_RANGE)
        weights.skip(rf"{module}\._logstd.*")
        return plan

    def _plas(self) -> Plan:
        """The actor gives a latent action, a decoder makes it an action, and a third network may shift it."""
        tanh = Activate(Activation("tanh"), is_fixed=True)
        n_states = self._n_inputs("policy")
        parts = [*self._network("policy", "actor_encoder_factory"), tanh, Scale(2.0)]
        parts += _given_state(self._network("vae_decoder", "imitator_encoder_factory"), n_states)
        head = Head()
        if self.weights.has("perturbation."):
            if self.settings is None:
                raise PolicyError("it doesn't record its action_flexibility. Save it as a .d3 file.")
            reach = real_array(self.settings.values.get("action_flexibility"), "its action_flexibility")
            shift = _given_state(self._network("perturbation", "actor_encoder_factory"), n_states)
            parts.append(Residual([*shift, tanh, Scale(reach)]))
            head = Head("clip", -np.ones(1), np.ones(1))
        plan = Plan("d3rlpy", parts)
        self._set_continuous_head(plan, head)
        return plan

    def _set_continuous_head(self, plan: Plan, head: Head) -> None:
        n_actions = len(dense_parts(plan.parts)[-1].weight)
        scaling = self.settings.action_scaling(n_actions) if self.settings else None
        if scaling is None:
            plan.set_head(head, "its algorithm", recorded=("head",))
            plan.assumed += [] if self.settings else [UNIT_BOUNDS]
            return
        middle, half = scaling
        if head.rescales:
            head = replace(head, low=middle - half, high=middle + half)
        else:
            head = replace(head, scale=half, offset=middle)
        plan.set_head(head, "its algorithm and its action scaler", WHOLE_HEAD)

    # Q functions.

    def _dqn(self) -> Plan:
        plan = Plan("d3rlpy", self._mean_q())
        plan.set_head(Head("argmax"), "its algorithm")
        options = self.weights.options
        n_outputs = len(dense_parts(plan.parts)[-1].weight)
        if self.settings or self.weights.has("q_funcs.0._embed."):
            plan.counts_actions = True
        elif not options.atoms and any(has_several_actions(n_outputs, each) for each in range(2, n_outputs)):
            plan.has_returns = n_outputs > _MOST_USUAL_ACTIONS
            plan.assume(_MEAN_Q)
        return plan

    def _critic(self) -> tuple[Plan, int]:
        """Returns the plan, and how many of its last inputs are actions."""
        if self.weights.options.network == "value" and self.weights.has("value_func."):
            plan = Plan("d3rlpy", self._network("value_func", "value_encoder_factory"))
            plan.set_critic()
            return plan, 0
        if not (self.weights.has("policy.") and self.weights.has("q_funcs.")):
            raise PolicyError("it holds no critic beside its policy. Leave out --network.")
        n_actions = self._n_action_inputs
        plan = Plan("d3rlpy", self._mean_q(1 if n_actions else self._n_options))
        plan.set_critic("of the state and then the action" if n_actions else "of each action")
        if n_actions and self.settings and (scaling := self.settings.action_scaling(n_actions)):
            middle, half = scaling
            n_states = self._n_inputs("policy")
            with np.errstate(all="ignore"):
                factor, shift = np.r_[np.ones(n_states), 1 / half], np.r_[np.zeros(n_states), -middle / half]
            plan.parts.insert(0, Scale(factor, shift))
        return plan, n_actions

    @property
    def _n_options(self) -> int | None:
        if self.settings:
            return structured(self.settings.values.get("action_size"), int)
        actor = self.weights.layers.get("policy._fc")
        return actor.n_outputs if actor else None

    def _mean_q(self, n_values: int | None = None) -> Parts:
        """The mean over all its Q functions, and over the quantiles of each of its `n_values` values."""
        weights = self.weights
        modules = [match[1] for match in weights.find_all(r"(q_funcs\.\d+)\._fc\.weight")]
        if not modules:
            raise PolicyError("it holds no network of d3rlpy's. Export its policy with save_policy.")
        encoders = [self._encoder(name, "critic_encoder_factory", "encoder_factory") for name in modules]
        lasts = [self._q_layer(module) for module in modules]
        n_outputs = len(lasts[0].weight)
        n_values = n_values or self._n_options or n_outputs
        if not 0 < n_values <= n_outputs or n_outputs % n_values:
            raise damaged("its quantiles don't fit its actions")
        if len(modules) == 1 and n_values == n_outputs:
            return [*encoders[0], lasts[0]]
        require_small_matrix(n_values, len(modules) * n_outputs)
        each = np.repeat(np.eye(n_values), n_outputs // n_values, axis=1)
        total = np.tile(each, len(modules))
        mean = Dense("their mean", total / total.sum(axis=1, keepdims=True))
        if all(self._share_encoder(modules[0], module) for module in modules):
            return [*encoders[0], Branches(tuple([last] for last in lasts)), mean]
        return [Branches(tuple([*encoder, last] for encoder, last in zip(encoders, lasts))), mean]

    def _share_encoder(self, first: str, second: str) -> bool:
        ours, theirs = (self.weights.inside(f"{module}._encoder.").tensors for module in (first, second))
        return ours.keys() == theirs.keys() and all(
            np.array_equal(ours[name].values, theirs[name].values) for name in ours
        )

    def _q_layer(self, module: str) -> Dense:
        """The last layer. IQN multiplies its input by an embedding of evenly spaced fractions."""
        last = self.weights.dense(f"{module}._fc")
        if f"{module}._embed" not in self.weights.layers:
            return last
        embed = self.weights.dense(f"{module}._embed")
        if embed.bias is None or not len(embed.weight) == len(embed.bias) == last.weight.shape[1]:
            raise damaged("its embedding doesn't fit its last layer")
        fractions = np.linspace(0, 1, self._n_greedy_quantiles())
        waves = np.cos(np.pi * np.outer(fractions, 1 + np.arange(embed.weight.shape[1])))
        return last._replace(weight=last.weight * np.maximum(waves @ embed.weight.T + embed.bias, 0).mean(0))

    def _n_greedy_quantiles(self) -> int:
        if self.settings:
            count = structured(self.settings.choice("q_func_factory").params.get("n_greedy_quantiles"), int)
        elif layout := self.weights.options.return_layout:
            count = layout.per_action
        else:
            count = _GREEDY_QUANTILES
            self.weights.assume(_USUAL_IQN)
        if not 0 < count <= _MOST_QUANTILES:
            raise PolicyError(f"it can't act on {count:,} quantiles. Use up to {_MOST_QUANTILES:,}.")
        return count


def _given_state(network: Parts, n_states: int) -> Parts:
    """Feed a network the state and then the present value. `JoinState` has them the other way round."""
    first, *rest = network
    if not isinstance(first, Dense):
        raise PolicyError("its custom encoder can't be read from weights. Export it with save_policy.")
    return [JoinState(), first._replace(weight=np.roll(first.weight, -n_states, axis=1)), *rest]


def _add_normalizer(plan: Plan, settings: D3rlpySettings, n_action_inputs: int) -> None:
    n_states = dense_parts(plan.parts)[0].weight.shape[1] - n_action_inputs
    normalizer = settings.normalizer(n_states)
    if normalizer is None:
        plan.set_normalizer(None, f"none, according to {settings.source}")
        return

    def with_actions(values: Array, filler: float) -> Array:
        return np.append(values, np.full(n_action_inputs, filler))

    scaler = settings.observation_scaler
    normalizer = Normalizer(with_actions(normalizer.mean, 0), with_actions(normalizer.std, 1))
    plan.set_normalizer(normalizer, f"the {scaler.type} scaler in {settings.source}")
    if scaler.type == "min_max":  # A default window should span the data's range, and no more.
        middle, half = scaler.middle_and_half(n_states)
        plan.state_statistics = with_actions(middle, 0), with_actions(half / NORMALIZER_STDS, 1)
