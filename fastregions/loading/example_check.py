"""`--check`: hold a policy against the user's examples, and look for the settings that would agree."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, combinations, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FastRegionsError, PolicyError
from ..policy.activations import KINDS
from ..policy.head import Head
from ..policy.policy import Policy
from ..support.arrays import Array
from ..support.notices import no_notices
from .examples import Examples, read_examples
from .load_options import LoadOptions, Reader, UnrecordedActivationError

Change = dict[str, Any]  # of options
_MOST_TRIED, _MOST_SHOWN = 1500, 3
_FEWEST_CHOICES = 30  # so many discrete actions hardly agree by chance


def checked(read: Reader, options: LoadOptions, path: Path | None, advise: bool) -> Policy:
    try:
        policy, is_complete = read(options), True
    except UnrecordedActivationError:
        options = replace(options, activation="relu")
        policy, is_complete = read(options), False
    examples = read_examples(options.check, policy.state_dim)
    if examples.states.shape[1] != policy.state_dim:
        raise PolicyError(
            f"it takes {policy.state_dim} state values, but {examples.name} has {examples.states.shape[1]}. "
            "Give raw states, and check --network."
        )
    with no_notices():
        search = _Search(read, options, examples, _choices(policy, options, path))
        if is_complete and examples.fit(policy):
            return _confirmed(policy, search)
        found = search.agreeing() if advise else []
    advice = ", or with ".join(
        _flags(({} if is_complete else {"activation": "relu"}) | each) for each in found
    )
    advice = (
        f"It agrees with {advice}."
        if found
        else (
            "No other activation, head or normaliser setting agrees. Check that the states are raw and "
            "the actions deterministic, and give any normaliser with --normalizer FILE."
        )
    )
    if not is_complete:
        raise PolicyError(f"it doesn't record its activation, so it needs --activation. {advice}")
    error = examples.error(policy.head, policy.output(examples.states))
    how = f"by up to {error:.3g}" if error < np.inf else "in the number of values for a state"
    raise PolicyError(f"it disagrees with {examples.name} {how}. {advice}")


def _choices(policy: Policy, options: LoadOptions, path: Path | None) -> list[list[Change]]:
    """For each thing that may be wrong, what it might be instead."""
    evidence, steps = policy.info.evidence, policy.network.steps
    beside = (
        sorted(each for suffix in ("pkl", "json", "npz") for each in path.parent.glob(f"*.{suffix}"))
        if path
        else []
    )
    normalizers = [False, *[each for each in beside if re.search("norm|rms|stat|obs", each.name.lower())][:8]]
    choices: list[list[Change]] = [
        [{"normalizer": each, "no_normalizer": False} for each in normalizers],
        [{"spread": each} for each in ("second-half", "none") if each != options.spread],
    ]
    if evidence.get("activation") != "given":
        return choices
    names = policy.activation.split(",")
    names = names * len(policy.hidden) if len(names) == 1 else names
    gaps = [
        ",".join([*names[:index], "none", *names[index + 1 :]])
        for index in range(len(names))
        if len(names) > 1
    ]
    widths = policy.network.widths
    skips = [
        f"{source}:{target}{after}"
        for source, target in combinations(range(len(widths)), 2)
        if widths[source] == widths[target] and target - source <= 4
        for after in ("", ":after")
    ]
    has_norm = any(step.norm for step in steps) or any("--norm " in each for each in policy.info.assumptions)
    return [
        [
            {"activation": each}
            for each in (*KINDS, "leaky_relu:0.2", *gaps)
            if each not in ("prelu", options.activation)
        ],
        *choices,
        [{"skips": each} for each in skips + ["none"] * bool(options.skip_list)],
        [{"norm": each} for each in ("after", "before", "rms", "layer", "1e-3", "1e-5", "1e-6") * has_norm],
        [{"weights": each} for each in ("in-out", "out-in")],
        [{"network": "dueling"}] * (options.network is None),
    ]


class _Search:
    def __init__(
        self, read: Reader, options: LoadOptions, examples: Examples, choices: list[list[Change]]
    ) -> None:
        self._read, self._options, self.examples, self.choices = read, options, examples, choices

    def read(self, change: Change) -> Policy | None:
        with suppress(FastRegionsError):
            policy = self._read(replace(self._options, **change))
            return policy if policy.state_dim == self.examples.states.shape[1] else None
        return None

    def agreeing(self) -> list[Change]:
        """A few of those with the fewest changes."""
        found = []
        for count in range(3):
            changes = chain.from_iterable(product(*each) for each in combinations(self.choices, count))
            for parts in islice(changes, _MOST_TRIED):
                change = self._with_head({name: value for part in parts for name, value in part.items()})
                if change is not None:
                    found.append(change)
                if len(found) == _MOST_SHOWN:
                    return found
            if found:
                break
        return found

    def _with_head(self, change: Change) -> Change | None:
        """The change, with whatever head it needs to agree."""
        if (policy := self.read(change)) is None:
            return None
        if self.examples.fit(policy):
            return change
        output = policy.output(self.examples.states)
        for head in _heads(output, self.examples.expected):
            with suppress(PolicyError):
                trial = Head(head["head"], *head.get("action_bounds") or ())
                trial.check(0, output.shape[1])
                is_close = self.examples.error(trial, output) <= self.examples.tolerance
                if is_close and (confirmed := self.read(change | head)) and self.examples.fit(confirmed):
                    return change | head
        return None


def _heads(output: Array, expected: Array) -> Iterator[Change]:
    for kind in ("linear", "argmax", "binary", "tanh", "beta"):
        yield {"head": kind, "action_bounds": None}
    if output.shape == expected.shape and len(output) > 3:
        bounds = [(expected.min(0), expected.max(0)), (expected.min(), expected.max())]
        yield from ({"head": "clip", "action_bounds": _rounded(*each)} for each in bounds[::-1])
        lines = [
            np.linalg.lstsq(np.c_[np.tanh(ours), np.ones(len(ours))], theirs)[0]
            for ours, theirs in zip(output.T, expected.T)
        ]
        half, middle = np.array(lines).T
        if (half > 0).all():
            yield {"head": "tanh", "action_bounds": _rounded(middle - half, middle + half)}


def _rounded(*bounds: Any) -> tuple[list[float], ...]:
    digits = 4 - int(np.floor(np.log10(max(abs(np.array(bounds)).max(), 1e-30))))
    rounded = [(np.round(np.ravel(each), digits) + 0.0).tolist() for each in bounds]
    return tuple(each[:1] if len(set(each)) == 1 else each for each in rounded)


def _flags(change: Change) -> str:
    words = []
    for name, value in change.items():
        if name == "normalizer" and value is False:
            words.append("--no-normalizer")
        elif name == "action_bounds" and value:
            words += ["--action-bounds", *(",".join(f"{each:g}" for each in side) for side in value)]
        elif value:
            words += [f"--{name}", str(value)]
    return " ".join(words)


def _confirmed(policy: Policy, search: _Search) -> Policy:
    """An assumption is dropped unless the examples would fit just as well if it were false."""
    examples, rng = search.examples, np.random.default_rng(0)
    reach = 2 * examples.states.std(axis=0) + abs(examples.states).mean(axis=0)
    probes = examples.states.mean(axis=0) + reach * rng.standard_normal((256, policy.state_dim))
    elsewhere = Examples("", probes, policy.act(probes).reshape(len(probes), -1).astype(float))
    rivals = [
        change
        for change in chain(*search.choices)
        if (other := search.read(change)) and examples.fit(other) and not elsewhere.fit(other)
    ]
    open_flags = {_flags(change).split()[0] for change in rivals}
    actions = policy.act(examples.states).reshape(len(examples.states), -1)
    are_outputs = (
        actions.shape != examples.expected.shape
        or abs(actions - examples.expected).max() > examples.tolerance
    )
    if are_outputs:
        open_flags |= {"--head", "--action-bounds"}
    n_distinct = len(np.unique(examples.expected, axis=0))
    is_telling = (
        n_distinct > 2 if examples.are_amounts else n_distinct > 1 and len(actions) >= _FEWEST_CHOICES
    )
    kept = tuple(
        each
        for each in policy.info.assumed
        if not is_telling or any(flag in each.sentence for flag in open_flags)
    )
    verdict = f"agrees with {examples.name} on {len(actions):,} states"
    if are_outputs:
        verdict += ", as outputs, which leaves its head unchecked"
    if rivals:
        verdict += f", but so does {_flags(rivals[0])}: give more varied states"
    elif not is_telling:
        verdict += ", which are too few or too alike to settle anything"
    return replace(
        policy,
        info=replace(policy.info, assumed=kept, evidence=policy.info.evidence | {"check": verdict}),
    )
