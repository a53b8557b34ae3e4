"""Restrict a policy to a plane, in the form that the kernels take."""

import math

import numpy as np

from .activations import NAMES
from .arrays import Array
from .errors import PolicyError
from .kernels.network import RELU, Network, Stage, build_network
from .policy import Policy
from .window import Window

_FLAT = np.array([0.0, 0.0, 1.0])


def on_window(policy: Policy, window: Window) -> Network:
    """The policy on `window`, which becomes the square [-1, 1]²."""
    origin, basis = window.plane(policy.state_dim)
    (left, right), (bottom, top) = window.x, window.y
    inputs = np.dot(
        [[(right - left) / 2, 0.0], [0.0, (top - bottom) / 2], [left, bottom], [right, top]], basis
    )
    inputs[2:] += origin
    if policy.normalizer:
        # Normalising the corners first keeps the precision of a window that lies far from 0.
        inputs[2:] -= policy.normalizer.mean
        inputs /= policy.normalizer.std
    inputs[2] = (inputs[2] + inputs[3]) / 2
    return _on_plane(policy, inputs[:3], _FLAT)


def on_whole_plane(policy: Policy) -> list[Network]:
    """Five squares that together cover a 2-D state space, out to infinity.

    In homogeneous coordinates the state is (x / w, y / w) with w > 0, and biases are weights on w.
    Every such direction meets the top of a cube, or the upper half of one of its sides.
    """
    scale = _typical_distance(policy)
    faces = [np.eye(3)]
    for sign in (1.0, -1.0):
        faces.append(np.array([[0, 1, 0], [0, 0, 0.5], [sign, 0, 0.5]]))
        faces.append(np.array([[1, 0, 0], [0, 0, 0.5], [0, sign, 0.5]]))
    return [_on_plane(policy, face[:, :2] * scale, face[:, 2]) for face in faces]


def on_inputs(policy: Policy) -> Network:
    """The whole network, behind a first layer that stands for its normalised inputs."""
    # A size of one half has exponent 0, so the rescaling of layers leaves the inputs alone.
    inputs = Stage(None, np.outer([0, 0, 0, 0.5], np.ones(policy.state_dim)), RELU, 0.0, 0)
    return build_network([inputs, *_hidden_stages(policy, _FLAT)], policy.n_bits)


def _typical_distance(policy: Policy) -> Array:
    """How far from 0 the boundaries lie along each input. It only conditions the arithmetic."""
    sizes, ratios = np.eye(2, 3), [np.zeros((0, 2))]
    with np.errstate(all="ignore"):
        for weight, bias in policy.layers[:-1]:
            sizes = abs(weight) @ sizes
            sizes[:, 2] += abs(bias)
            ratios.append(sizes[:, 2:] / sizes[:, :2])
    columns = [column[np.isfinite(column) & (column > 0)] for column in np.concatenate(ratios).T]
    typical = np.array([np.median(column) if len(column) else 1.0 for column in columns])
    return np.asarray(np.exp2(np.round(np.log2(np.minimum(typical, policy.input_clip or np.inf)))))


def _hidden_stages(policy: Policy, one: Array) -> list[Stage]:
    stages, first_bit = [], 0
    for (weight, bias), activation in zip(policy.layers, policy.activations):
        base = np.empty((4, len(bias)))
        np.multiply(one[:, None], bias, base[:3])
        np.abs(bias, base[3])
        stages.append(Stage(weight, base, NAMES.index(activation.name), activation.parameter, first_bit))
        first_bit += len(bias)
    return stages


@np.errstate(over="ignore", invalid="ignore")
def _on_plane(policy: Policy, inputs: Array, one: Array) -> Network:
    """`inputs` (3, state_dim) and `one` (3,) give the normalised inputs, and 1, in terms of (u, v, 1)."""
    stages, clip_stages, incoming = _hidden_stages(policy, one), [], None
    if clip := policy.input_clip:
        # clip(z) = z - relu(z - limit) + relu(-z - limit), so the clip is one more layer.
        limit = clip * one[:, None]
        excess = np.hstack([inputs - limit, -inputs - limit])
        size = np.tile(abs(inputs).sum(axis=0) + clip, 2)
        clip_stages = [Stage(None, np.vstack([excess, size]), RELU, 0.0, sum(policy.hidden))]
        # An input clipped all over the square is a constant; summing it as a difference would lose digits.
        over, under = (excess[2] > abs(excess[:2]).sum(axis=0)).reshape(2, -1)
        inputs = np.where(over, limit, np.where(under, -limit, inputs))
        moving = policy.layers[0][0] * ~(over | under)
        incoming = np.hstack([-moving, moving])
    if stages:
        weight = policy.layers[0][0]
        base, sizes = stages[0].base, abs(inputs)
        base[:3] += inputs.dot(weight.T)
        base[3] += abs(weight).dot(sizes[0] + sizes[1] + sizes[2])
        stages[0] = Stage(incoming, *stages[0][1:])
    stages = clip_stages + stages or [Stage(None, np.zeros((4, 0)), RELU, 0.0, 0)]
    # Only the clip and the first hidden layer hold the window.
    if not all(math.isfinite(np.add.reduce(stage.base[3])) for stage in stages[: len(clip_stages) + 1]):
        raise PolicyError("the network overflows float64 on this window. Check its weights and the window.")
    return build_network(stages, policy.n_bits)
