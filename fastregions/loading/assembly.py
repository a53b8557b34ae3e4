"""Turn a traced output into a policy: normaliser, hidden layers and head."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import PolicyError
from ..head import Head
from ..policy import Normalizer, Policy
from .options import LoadOptions, with_evidence
from .refusals import ONLY_MLPS
from .symbolic import Opaque, Step, Traced, Value

_NOT_ACTIVATIONS = ("clip", "softmax", "log_softmax", "argmax", "exp")


def choose_output(outputs: Sequence[Value], network: str | None) -> int:
    """The first output is the action, unless the user says otherwise or it looks like a value."""
    sizes = [int(np.prod(output.shape)) if isinstance(output, Traced) else 0 for output in outputs]
    listing = ", ".join(f"{index} (size {size or 'unknown'})" for index, size in enumerate(sizes))
    if network is not None and not (network.isdecimal() and int(network) < len(outputs)):
        raise PolicyError(f"it has no output '{network}'. Choose with --network from: {listing}.")
    index = int(network or 0)
    if isinstance(chosen := outputs[index], Opaque):
        raise PolicyError(chosen.reason)
    if not isinstance(chosen, Traced):
        raise PolicyError("its output doesn't depend on the state. Check that it is the policy.")
    if network is None and sizes[0] == 1 and max(sizes) > 1:
        raise PolicyError(
            f"its first output looks like a value. Choose the action with --network: {listing}."
        )
    return index


def assemble(output: Traced, spread: Value = None) -> Policy:
    """`spread` is a second output that gives a Gaussian's log-std, or its std if it ends in exp."""
    steps = [*output.steps, Step("output", *output.affine, output.dense)]
    last_dense = max((index for index, step in enumerate(steps) if step.dense), default=-1)
    if last_dense < 0:
        raise PolicyError(f"it has no dense layer. {ONLY_MLPS}")
    normalizer, first = None, 0
    if steps[0].kind == "clip" and not steps[0].dense:
        normalizer, steps[1] = _input_clip(steps[0], steps[1])
        first = 1
    head_from, head, last = _head(steps, last_dense)
    for step in steps[first:head_from]:
        if step.kind in _NOT_ACTIVATIONS:
            raise PolicyError(f"it applies {step.kind} between its layers. {ONLY_MLPS}")
    hidden = steps[first:head_from]
    if hidden and not head.discrete and spread is not None:
        head = _with_spread(head, spread, output.steps[:head_from], len(last[1]))
    layers = [*((step.weight, step.bias) for step in hidden), last]
    return Policy.from_layers(layers, [step.kind for step in hidden], normalizer=normalizer, head=head)


def finish(policy: Policy, options: LoadOptions, file_format: str, how: str) -> Policy:
    """Apply the user's head where the graph has none of its own, and record the evidence."""
    head_evidence = how
    if (options.head or options.action_bounds) and policy.head.kind in ("linear", "tanh"):
        if policy.head.kind == "tanh":
            options = replace(options, head=None)
        policy, head_evidence = replace(policy, head=options.given_head(policy.head)), f"{how}, and as given"
    normalizer = how if policy.normalizer else "any scaling of the inputs is folded into the first layer"
    return with_evidence(
        policy, format=file_format, layers=how, activation=how, normalizer=normalizer, head=head_evidence
    )


def _diagonal(step: Step) -> Array | None:
    """The scale of each value, if the step only scales them."""
    scale = np.diag(step.weight)
    return scale if np.array_equal(step.weight, np.diag(scale)) else None


def _input_clip(step: Step, following: Step) -> tuple[Normalizer, Step]:
    scale = _diagonal(step)
    if scale is None or step.limits is None or (scale <= 0).any() or not np.isfinite(step.limits).all():
        raise PolicyError("it clips its inputs in a way that can't be mapped. Clip each input on both sides.")
    low, high = step.limits
    middle, half = (low + high) / 2, (high - low) / 2
    # Policies have one symmetric limit, so other limits are shifted and stretched to it.
    stretch = half / half.max()
    normalizer = Normalizer((middle - step.bias) / scale, stretch / scale, float(half.max()))
    weight, bias = following.weight * stretch, following.bias + following.weight @ middle
    return normalizer, replace(following, weight=weight, bias=bias)


def _head(steps: list[Step], start: int) -> tuple[int, Head, tuple[Array, Array]]:
    """(the first step that belongs to the head, the head, the output layer)"""
    while steps[start].kind not in ("tanh", "output", *_NOT_ACTIVATIONS):
        start += 1  # an activation after the last dense layer has kinks of its own
    tail, last = steps[start:], (steps[start].weight, steps[start].bias)
    kinds = [step.kind for step in tail[:-1]]
    scales = [_diagonal(step) for step in tail[1:]]
    unchanged = [
        s is not None and (s == 1).all() and not step.bias.any() for s, step in zip(scales, tail[1:])
    ]
    if not kinds:
        return start, Head(), last
    if all(unchanged) and set(kinds) <= {"softmax", "log_softmax", "argmax"}:
        return start, Head("argmax" if kinds == ["argmax"] else "softmax"), last
    if kinds == ["clip"] and (scale := scales[0]) is not None and (scale > 0).all() and tail[0].limits:
        low, high = (scale * limit + tail[1].bias for limit in tail[0].limits)
        return start, Head("clip", low, high), (scale[:, None] * last[0], scale * last[1] + tail[1].bias)
    mean_clip, ends = None, tail[0].limits
    if kinds[:2] == ["clip", "tanh"] and unchanged[0] and ends and len(np.unique([-ends[0], ends[1]])) == 1:
        mean_clip = float(ends[1][0])
        tail, kinds, scales, unchanged = tail[1:], kinds[1:], scales[1:], unchanged[1:]
    if kinds[0] == "tanh" and (scale := scales[0]) is not None and (scale > 0).all():
        low, high = tail[1].bias - scale, tail[1].bias + scale
        limits = tail[1].limits
        idle_clip = (
            limits and unchanged[1] and (limits[0] <= low + 1e-6).all() and (limits[1] >= high - 1e-6).all()
        )
        if kinds == ["tanh"] or (kinds == ["tanh", "clip"] and idle_clip):
            return start, Head("tanh", low, high, mean_clip), last
    raise PolicyError(
        f"its last steps ({', '.join(kinds)}) aren't a head that fastregions knows. "
        "Give the network without them, and name the head with --head."
    )


def _with_spread(head: Head, spread: Value, trunk: tuple[Step, ...], n_actions: int) -> Head:
    """The head with its spread, if that is a form that heads can hold. Maps don't depend on it."""
    if isinstance(spread, np.ndarray):
        return replace(head, log_std=spread.ravel()) if spread.size in (1, n_actions) else head
    if not isinstance(spread, Traced) or spread.steps[: len(trunk)] != trunk:
        return head
    tail = [*spread.steps[len(trunk) :], Step("output", *spread.affine, spread.dense)]
    plain = all(np.array_equal(step.weight, np.eye(n_actions)) and not step.bias.any() for step in tail[1:])
    kinds = [step.kind for step in tail[:-1]]
    if not plain or len(tail[0].bias) != n_actions or kinds not in ([], ["exp"], ["clip"], ["clip", "exp"]):
        return head
    limits = np.array([limit[0] for limit in tail[0].limits]) if tail[0].limits else None
    return replace(head, std_weight=tail[0].weight, log_std=tail[0].bias, log_std_range=limits)
