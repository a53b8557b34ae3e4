"""The benchmark networks, the peers, and timing."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fastregions as fr
from fastregions.policy.network import Norm

HERE = Path(__file__).parent
AGENTS = {
    "SAC": "sac/MountainCarContinuous-v0.zip",
    "DQN": "dqn/MountainCar-v0.zip",
    "DDPG": "ddpg/MountainCarContinuous-v0.zip",
    "PPO": "ppo/MountainCar-v0.zip",
    "Pendulum": "sac/Pendulum-v1.zip",
    "Go1": "../published/playground-go1.onnx",
    "ACAS Xu": "../published/acas-xu.nnet",
    "Go2": "../deployed/himloco-go2.pt",
    "G1": "../deployed/lstm-g1.pt",
}
SQUARE, MOUNTAIN_CAR = fr.Window((-1, 1), (-1, 1)), fr.Window((-1.2, 0.6), (-0.07, 0.07))
PHASE_PLANE = fr.Window((-np.pi, np.pi), (-8, 8), observe=["cos(x)", "sin(x)", "y"])
COMMAND = [str(Path(sys.executable).with_name("fastregions"))]


class Row(NamedTuple):
    """A line of the results. `must` and `goal` are upper bounds if `at_most`."""

    work: str
    ours: str
    peer: str
    figure: float
    unit: str = "×"
    must: float | None = None
    goal: float | None = None
    at_most: bool = False

    def meets(self, bound: float | None) -> bool:
        return bound is None or (self.figure <= bound if self.at_most else self.figure >= bound)


def agent_path(name: str) -> Path | None:
    folder = os.environ.get("FASTREGIONS_POLICIES")
    return Path(folder, AGENTS[name]).absolute() if folder else None


def available(names: Sequence[str]) -> list[str]:
    return [name for name in names if name not in AGENTS or ((path := agent_path(name)) and path.exists())]


def network(name: str, activation: str = "relu") -> tuple[fr.Policy, fr.Window]:
    """An agent, or DxW: D layers of W units, weights N(0, 2 / fan-in) and biases N(0, 0.3²)."""
    if name in AGENTS:
        return fr.load_policy(agent_path(name)), MOUNTAIN_CAR
    depth, width = map(int, name.split("x"))
    return random_policy([2, *[width] * depth, 1], activation), SQUARE


def random_policy(sizes: Sequence[int], activation: str = "relu") -> fr.Policy:
    rng = np.random.default_rng(7)
    layers = [
        (rng.normal(0, (2 / fan_in) ** 0.5, (n, fan_in)), rng.normal(0, 0.3, n))
        for fan_in, n in pairwise(sizes)
    ]
    return fr.Policy.from_layers(layers, activation)


def with_layer_norm(policy: fr.Policy) -> fr.Policy:
    """Put a LayerNorm before each ReLU. It goes through a state dict, which earlier revisions load too."""
    tensors = {}
    for index, (weight, bias) in enumerate(policy.layers):
        linear, norm = 3 * index, 3 * index + 1
        tensors |= {f"{linear}.weight": weight, f"{linear}.bias": bias}
        if index < len(policy.hidden):
            tensors |= {f"{norm}.weight": np.ones(len(bias)), f"{norm}.bias": np.zeros(len(bias))}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "policy.npz"), **tensors)
        return fr.load_policy(Path(folder, "policy.npz"), activation="relu", head="linear")


def timed(work: Callable[[], Any], repeats: int = 7, patience: float = 4.0) -> tuple[float, Any]:
    """The least time of up to `repeats` runs, stopping once `patience` seconds are spent, and the result."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < patience:
        result = None  # free the last one outside the timing
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"


def process(arguments: Sequence[object], folder: Path = HERE, **environment: str) -> tuple[float, float]:
    """(seconds, MiB at the peak of its largest process) for a whole command, run in `folder`."""
    # A child starts with its parent's high-water mark, so a small launcher stands between.
    launcher = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", launcher, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, cwd=folder)
    if done.returncode:
        raise RuntimeError(done.stderr)
    elapsed, peak = map(float, done.stdout.split())
    return elapsed, peak / (2**20 if sys.platform == "darwin" else 2**10)


def baseline(policy: fr.Policy, window: fr.Window, side: int) -> tuple[Any, Any]:
    """What people write today: a batched float32 torch forward pass, np.packbits and np.unique."""
    import torch

    forward = _torch_forward(policy)
    x, y = (low + (np.arange(side) + 0.5) * (high - low) / side for low, high in (window.x, window.y))
    packed = []
    for rows in np.array_split(y, max(1, side * side // 16_384)):
        states = window.states(np.stack(np.meshgrid(x, rows), axis=-1).reshape(-1, 2))
        packed.append(np.packbits(forward(torch.tensor(states, dtype=torch.float32)).numpy(), axis=1))
    patterns = np.concatenate(packed)
    table, labels = np.unique(patterns.view(f"V{patterns.shape[1]}").ravel(), return_inverse=True)
    return table.view(np.uint8).reshape(len(table), -1), labels.reshape(side, side)


def _torch_forward(policy: fr.Policy) -> Callable[[Any], Any]:
    """From states to bits, for dense layers, products, LayerNorm and unit length, with any normaliser."""
    import torch
    from torch.nn import functional

    def tensor(array: Any) -> Any:
        return torch.tensor(array, dtype=torch.float32)

    def as_layer(weight: Any, bias: Any) -> Callable[[Any], Any]:
        """The policy's own module multiplies by no column of zeros, and slices where a matrix selects."""
        if weight is not None:
            first, last = np.flatnonzero(weight.any(axis=0))[[0, -1]]
            columns, weight = slice(first, last + 1), weight[:, first : last + 1]
            if not np.array_equal(weight, np.eye(len(weight))):
                matrix, shift = tensor(weight), tensor(bias) if bias.any() else None
                return lambda values: functional.linear(values[:, columns], matrix, shift)
        else:
            columns = slice(None)
        return lambda values: values[:, columns] + tensor(bias) if bias.any() else values[:, columns]

    steps = [step for number, step in policy.network.hidden_order if number]
    layers = [
        [as_layer(term.weight, step.bias * (index == 0)) for index, term in enumerate(step.terms)]
        for step in steps
    ]
    scaling = policy.normalizer

    def normed(z: Any, norm: Norm) -> Any:
        if norm.name == "unit length":
            return functional.normalize(z, eps=norm.epsilon)
        return functional.layer_norm(z, z.shape[1:], tensor(norm.gain), tensor(norm.shift), norm.epsilon)

    def forward(inputs: Any) -> Any:
        bits, clipped = [], []
        inputs = (inputs - tensor(scaling.mean)) / tensor(scaling.std) if scaling else inputs
        if clip := policy.input_clip:
            clipped, inputs = [inputs > clip, inputs < -clip], inputs.clamp(-clip, clip)
        values = [inputs]
        for number, (step, terms) in enumerate(zip(steps, layers), 1):
            parts = [layer(values[term.source]) for layer, term in zip(terms, step.terms)]
            z = reduce(torch.add, parts + [values[left] * values[right] for left, right in step.products])
            z = normed(z, step.norm) if step.norm else z
            if step.activation:
                bits.append(z > 0)
                z = getattr(functional, step.activation.name)(z)
            values.append(z)
            for source in set(step.sources).difference(*(later.sources for later in steps[number:])):
                values[source] = None  # so that its memory is reused, as in a module
        return torch.cat(bits + clipped, 1)

    return forward


def check_against_baseline(m: fr.RegionMap, table: Any, labels: Any) -> None:
    """Every pixel must agree, except a few where float32 errs and a float64 pass sides with us."""
    numbers = {row.tobytes(): region for region, row in enumerate(m.patterns)}
    rows, columns = np.nonzero(
        np.array([numbers.get(row.tobytes(), -1) for row in table])[labels] != m.labels
    )
    settled = m.locate(m.window.states(np.column_stack([m.x[columns], m.y[rows]])))
    if len(rows) > 1e-3 * labels.size or not np.array_equal(settled, m.labels[rows, columns]):
        raise AssertionError(f"{len(rows)} pixels differ from the baseline")


def regioncam_count(policy: fr.Policy, window: fr.Window) -> int:
    """The peer only cuts and counts: reading its polygons back isn't charged to it."""
    import regioncam

    bounds = np.array([window.x, window.y])
    (weight, bias), *rest = policy.layers[:-1]
    partition = regioncam.Regioncam(size=1)
    for matrix, offset in [(weight * np.ptp(bounds, axis=1) / 2, bias + weight @ bounds.mean(axis=1)), *rest]:
        partition.linear(np.ascontiguousarray(matrix.T, np.float32), offset.astype(np.float32))
        partition.relu()
    return int(partition.num_faces)
