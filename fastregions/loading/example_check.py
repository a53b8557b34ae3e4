"""`--check`: compare a policy with the user's examples, and search for the options that would agree."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice, product
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FastRegionsError, PolicyError
from ..policy.activations import KINDS
from ..policy.head import Head
from ..policy.head_kinds import HEAD_KINDS
from ..policy.policy import Policy
from ..support.arrays import Array
from ..support.notices import no_notices
from .evidence import with_evidence, with_info
from .examples import Examples, read_examples
from .load_options import LoadOptions, Reader, UnrecordedActivationError
from .weights.plan import possible_skips

Change = dict[str, Any]  # new values for some fields of LoadOptions
_MOST_TRIED = 1500  # for each number of options changed
_MOST_SHOWN = 3
_MOST_NORMALIZER_FILES = 8
_FEWEST_CHOICES = 30  # This many discrete actions hardly ever agree by chance.


def read_and_check(read: Reader, options: LoadOptions, path: Path | None, advise: bool) -> Policy:
    """Returns the policy if it agrees with `options.check`, less the assumptions that this confirms.

    Otherwise it raises PolicyError. If `advise` is true, the message names options that would agree.
    """
    guess: Change = {}
    try:
        policy = read(options)
    except UnrecordedActivationError:
        guess = {"activation": "relu"}  # somewhere for the search to start
        options = replace(options, **guess)
        policy = read(options)
    examples = read_examples(options.check, policy.state_dim)
    if examples.states.shape[1] != policy.state_dim:
        raise PolicyError(
            f"it takes {policy.state_dim} state values, but {examples.name} has {examples.states.shape[1]}. "
            "Give raw states, and check --network."
        )
    with no_notices():
        search = _OptionSearch(read, options, examples, _alternatives(policy, options, path))
        if not guess and examples.fit(policy):
            return _confirmed(policy, search)
        fixes = search.smallest_fixes() if advise else []
    if fixes:
        advice = f"It agrees with {', or with '.join(_as_flags(guess | fix) for fix in fixes)}."
    else:
        advice = (
            "No other activation, head or normaliser setting agrees. Check that the states are raw and "
            "the actions deterministic, and give any normaliser with --normalizer FILE."
        )
    if guess:
        raise PolicyError(f"it doesn't record its activation, so it needs --activation. {advice}")
    error = examples.error(policy.head, policy.output(examples.states))
    how = f"by up to {error:.3g}" if error < np.inf else "in the number of values for a state"
    raise PolicyError(f"it disagrees with {examples.name} {how}. {advice}")


def _alternatives(policy: Policy, options: LoadOptions, path: Path | None) -> dict[str, list[Any]]:
    """For each option that may be wrong, the values that it might have instead."""
    alternatives: dict[str, list[Any]] = {
        "normalizer": [False, *_normalizer_files(path)],
        "spread": [spread for spread in ("second-half", "none") if spread != options.spread],
    }
    if not policy.info.activation_is_given:
        return alternatives  # The file records its whole network.

    activations = [*KINDS, "leaky_relu:0.2"]
    names = [str(activation) for activation in policy.activations]
    if len(names) > 1:  # One layer may lack its activation.
        activations += [",".join([*names[:gap], "none", *names[gap + 1 :]]) for gap in range(len(names))]
    activations = [name for name in activations if name not in ("prelu", options.activation)]
    alternatives = {"activation": activations, **alternatives, "skips": []}
    for source, target in possible_skips(policy.network.widths):
        alternatives["skips"] += [f"{source}:{target}", f"{source}:{target}:after"]
    if options.skip_list:
        alternatives["skips"].append("none")
    # BatchNorm is folded into the layers, so only an assumption shows that there was one.
    doubts_norm = any(assumption.option == "norm" for assumption in policy.info.assumed)
    if doubts_norm or any(step.norm for step in policy.network.steps):
        alternatives["norm"] = ["after", "before", "rms", "layer", "1e-3", "1e-5", "1e-6"]
    alternatives["weights"] = ["in-out", "out-in"]
    if options.network is None:
        alternatives["network"] = ["dueling"]
    return alternatives


def _normalizer_files(checkpoint: Path | None) -> list[Path]:
    """The files beside a checkpoint that are named like a normaliser."""
    if checkpoint is None:
        return []
    paths = sorted(path for kind in ("pkl", "json", "npz") for path in checkpoint.parent.glob(f"*.{kind}"))
    return [path for path in paths if re.search("norm|rms|stat|obs", path.name.lower())][
        :_MOST_NORMALIZER_FILES
    ]


@dataclass
class _OptionSearch:
    """Reads one source again and again with other options."""

    reader: Reader
    options: LoadOptions
    examples: Examples
    alternatives: dict[str, list[Any]]

    def read(self, change: Change) -> Policy | None:
        """Returns the policy under changed options, or None if it can't take the examples' states."""
        if "normalizer" in change:
            change = change | {"no_normalizer": False}
        with suppress(FastRegionsError):
            policy = self.reader(replace(self.options, **change))
            if policy.state_dim == self.examples.states.shape[1]:
                return policy
        return None

    def changes(self, n_options: int) -> Iterator[Change]:
        """Every way to give `n_options` options another value."""
        for names in combinations(self.alternatives, n_options):
            for values in product(*(self.alternatives[name] for name in names)):
                yield dict(zip(names, values))

    def smallest_fixes(self) -> list[Change]:
        """Returns a few changes that agree with the examples, and that touch the fewest options."""
        for n_options in (0, 1, 2):
            trials = map(self._with_fitting_head, islice(self.changes(n_options), _MOST_TRIED))
            fixes = list(islice((fix for fix in trials if fix is not None), _MOST_SHOWN))
            if fixes:
                return fixes
        return []

    def _with_fitting_head(self, change: Change) -> Change | None:
        """Returns the change plus whatever head makes it agree, or None if no head does."""
        policy = self.read(change)
        if policy is None:
            return None
        if self.examples.fit(policy):
            return change
        output = policy.output(self.examples.states)
        for kind, bounds in _possible_heads(output, self.examples.expected):
            with suppress(PolicyError):
                # Trying a head on the outputs is far quicker than reading the source again.
                head = Head(kind, *bounds or ())
                head.check(0, output.shape[1])
                if self.examples.error(head, output) <= self.examples.tolerance:
                    fix = change | {"head": kind, "action_bounds": bounds}
                    fixed = self.read(fix)
                    if fixed and self.examples.fit(fixed):
                        return fix
        return None


def _possible_heads(output: Array, expected: Array) -> Iterator[tuple[str, Any]]:
    """Each kind of head without bounds, and then with the bounds that the examples suggest."""
    for kind in HEAD_KINDS:
        yield kind, None
    if output.shape != expected.shape or len(output) <= 3:  # Bounds could be fitted to any few examples.
        return
    for kind, rule in HEAD_KINDS.items():
        if rule.ending == "clip":
            yield kind, _rounded_bounds(expected.min(), expected.max())
            yield kind, _rounded_bounds(expected.min(axis=0), expected.max(axis=0))
        elif rule.ending == "rescale" and rule.outputs_per_action == 1:
            # Each action is `half * squashed + middle`. Least squares gives those two numbers.
            lines = [
                np.linalg.lstsq(np.c_[squashed, np.ones(len(squashed))], actions)[0]
                for squashed, actions in zip(Head(kind).act(output).T, expected.T)
            ]
            half, middle = np.array(lines).T
            if (half > 0).all():
                yield kind, _rounded_bounds(middle - half, middle + half)


def _rounded_bounds(low: Any, high: Any) -> tuple[list[float], ...]:
    """Bounds as a user would type them: to five digits, and as one number if all actions share it."""
    largest = max(abs(np.array([low, high])).max(), 1e-30)
    digits = 4 - int(np.floor(np.log10(largest)))
    sides = [(np.round(np.ravel(side), digits) + 0.0).tolist() for side in (low, high)]  # Adding 0 fixes -0.
    return tuple(side[:1] if len(set(side)) == 1 else side for side in sides)


def _as_flags(change: Change) -> str:
    words = []
    for name, value in change.items():
        if name == "normalizer" and value is False:
            words.append("--no-normalizer")
        elif name == "action_bounds" and value:
            words += ["--action-bounds", *(",".join(f"{bound:g}" for bound in side) for side in value)]
        elif value:
            words += [f"--{name}", str(value)]
    return " ".join(words)


def _rivals(policy: Policy, search: _OptionSearch) -> list[Change]:
    """The changes of one option that fit the examples too, but act differently in random states nearby."""
    states = search.examples.states
    reach = 2 * states.std(axis=0) + abs(states).mean(axis=0)
    probes = states.mean(axis=0) + reach * np.random.default_rng(0).standard_normal((256, policy.state_dim))
    nearby = Examples("", probes, policy.act(probes).reshape(len(probes), -1).astype(float))
    rivals = []
    for change in search.changes(1):
        other = search.read(change)
        if other and search.examples.fit(other) and not nearby.fit(other):
            rivals.append(change)
    return rivals


def _confirmed(policy: Policy, search: _OptionSearch) -> Policy:
    """Record a passed check. An assumption is dropped unless the examples would also fit if it were false."""
    examples = search.examples
    rivals = _rivals(policy, search)
    open_options = set(chain.from_iterable(rivals))
    actions = policy.act(examples.states).reshape(len(examples.states), -1)
    verdict = f"agrees with {examples.name} on {len(actions):,} states"
    if examples.distance(actions) > examples.tolerance:
        open_options |= {"head", "action_bounds"}
        verdict += ", as outputs, which leaves its head unchecked"

    n_distinct = len(np.unique(examples.expected, axis=0))
    if examples.are_continuous:
        are_varied = n_distinct > 2
    else:
        are_varied = n_distinct > 1 and len(actions) >= _FEWEST_CHOICES
    if rivals:
        verdict += f", but so does {_as_flags(rivals[0])}: give more varied states"
    elif not are_varied:
        verdict += ", which are too few or too alike to settle anything"
    assumed = tuple(
        assumption
        for assumption in policy.info.assumed
        if not are_varied or open_options & {assumption.option, *assumption.related_options}
    )
    return with_evidence(with_info(policy, assumed=assumed), check=verdict)
