"""What the user may tell a loader."""

import logging
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import PolicyError, SettingsError
from ..policy.activations import KINDS, Activation
from ..policy.assumption import Assumption
from ..policy.head import Head
from ..policy.head_kinds import HEAD_KINDS
from ..policy.policy import Policy
from ..support.file_faults import raising
from ..support.limits import MAX_CHECKPOINT_BYTES
from ..support.option_tables import check_table, checked_number, option, parse_numbers, parse_several, settle
from . import evidence

_PANEL = "What the file doesn't record"
_log = logging.getLogger("fastregions")


class UnrecordedActivationError(PolicyError):
    """The one missing fact that `--check` can look for without a first guess."""


class Skip(NamedTuple):
    """The result of layer `source` is added to that of `target`, before its activation unless `after`."""

    source: int
    target: int
    after: bool


class NormSettings(NamedTuple):
    """Each is None unless it was given."""

    before: bool | None = None
    centred: bool | None = None
    epsilon: float | None = None


@dataclass(frozen=True)
class LoadOptions:
    """Options fill in what a file doesn't record, so that one set can serve a folder of mixed formats."""

    activation: str | None = option(
        None, f"{', '.join(KINDS)}; or like leaky_relu:0.2; or one per layer.", panel=_PANEL, metavar="NAME"
    )
    network: str | None = option(None, "Which of several networks to take.", panel=_PANEL, metavar="NAME")
    head: str | None = option(None, "How outputs become actions.", panel=_PANEL, choices=tuple(HEAD_KINDS))
    action_bounds: tuple[Any, Any] | None = option(
        None,
        "Each a number, or V,V,...",
        panel=_PANEL,
        metavar="LOW HIGH",
        typed=tuple[str, str],
        parse=parse_several,
    )
    # None: the policy's own; False: none; else a file or a Normalizer, which fingerprints cover.
    normalizer: Any = option(
        None, "VecNormalize pickle, npz or JSON.", panel=_PANEL, metavar="FILE", typed=Path, decides=False
    )
    no_normalizer: bool = option(False, "Map in the network's own units.", panel=_PANEL)
    input_shape: tuple[int, ...] | None = option(
        None,
        "Of one state, if no weight shows it.",
        panel=_PANEL,
        metavar="N,N,...",
        typed=str,
        parse=parse_numbers,
    )
    spread: str | None = option(
        None, "Which outputs are a spread, and no action.", panel=_PANEL, choices=("none", "second-half")
    )
    skips: str | None = option(
        None, "Skip connections between layers, or none.", panel=_PANEL, metavar="FROM:TO[:after],..."
    )
    norm: str | None = option(
        None, "Any of before|after, layer|rms, and an epsilon.", panel=_PANEL, metavar="WORD,..."
    )
    weights: str | None = option(
        None, "The axes of a layer's matrix.", panel=_PANEL, choices=("out-in", "in-out")
    )
    # A file, or (states, actions). Settings hold its hash.
    check: Any = option(
        None,
        "States with the actions that your own code gave.",
        panel=_PANEL,
        metavar="FILE",
        typed=Path,
        decides=False,
    )
    max_bytes: int = option(
        MAX_CHECKPOINT_BYTES,
        "Unpacked size of a checkpoint.",
        panel="Limits",
        bounds=(1, math.inf),
        decides=False,
    )

    def __post_init__(self) -> None:
        with raising(PolicyError):
            check_table(self)
        if self.no_normalizer and self.normalizer:
            raise SettingsError("--normalizer and --no-normalizer contradict each other. Use one.")
        if self.no_normalizer or self.normalizer is False:
            settle(self, "normalizer", False)
            settle(self, "no_normalizer", True)
        if self.network is not None:
            settle(self, "network", str(self.network))
        if self.input_shape is not None:
            sizes = np.ravel(self.input_shape).tolist()
            settle(
                self, "input_shape", tuple(checked_number("input_shape", size, 1, math.inf) for size in sizes)
            )
        _ = self.skip_list, self.norm_settings  # reading them checks them

    @property
    def lists_activations(self) -> bool:
        return "," in (self.activation or "")

    @property
    def wants_actor(self) -> bool:
        return self.network in (None, "actor", "policy")

    @property
    def wants_critic(self) -> bool:
        return self.network in ("value", "critic")

    @property
    def given_activations(self) -> list[Activation]:
        names = self.activation.split(",") if self.activation else []
        return [Activation.parse(name) for name in names if name.strip().lower() != "none"]

    @property
    def skip_list(self) -> list[Skip]:
        skips = []
        for text in [] if self.skips in (None, "none") else str(self.skips).split(","):
            found = re.fullmatch(r"(\d{1,6}):(\d{1,6})(:after)?", text.strip())
            if not found or int(found[1]) >= int(found[2]):
                raise SettingsError(
                    f"'{text}' isn't a skip. Write 1:3 to add layer 1's result to layer 3's before its "
                    "activation, or 1:3:after. DenseLayer 0 is the input."
                )
            skips.append(Skip(int(found[1]), int(found[2]), bool(found[3])))
        return skips

    @property
    def norm_settings(self) -> NormSettings:
        given = NormSettings()
        for word in [] if self.norm is None else str(self.norm).lower().replace(" ", "").split(","):
            if word in ("before", "after"):
                given = given._replace(before=word == "before")
            elif word in ("layer", "rms"):
                given = given._replace(centred=word == "layer")
            elif re.fullmatch(r"\d*\.?\d+(e-\d+)?", word):
                given = given._replace(epsilon=float(word))
            else:
                raise SettingsError(
                    f"--norm takes before or after, layer or rms, and an epsilon; not '{word}'."
                )
        return given

    def settles(self, doubt: str) -> bool:
        """Whether the user has said what a file couldn't. Most doubts are named after their option."""
        special = {
            "activations": self.lists_activations,
            "head": bool(self.head or self.action_bounds),
            "spread": self.spread is not None or self.head == "beta",
            "check": False,  # only its outcome does
        }
        return special.get(doubt, getattr(self, doubt, None) is not None)

    def require_activation(self, why: str) -> str:
        if self.activation is None:
            raise UnrecordedActivationError(
                f"{why}, and a wrong guess gives a plausible, wrong map. "
                "Give it with --activation (activation= in Python), for example relu, tanh or elu."
            )
        return self.activation

    def given_head(self, default: Head) -> Head:
        """`default`, as the user's head and bounds amend it."""
        if default.discrete and not self.head:
            return default
        kind = self.head or ("clip" if self.action_bounds and default.kind == "linear" else default.kind)
        if kind in ("argmax", "softmax", "binary") and kind != default.kind:
            return Head(kind, groups=None if kind == "binary" else default.groups)
        if default.discrete and kind != default.kind:
            default = Head()
        low, high = self.action_bounds or (default.low, default.high)
        return replace(default, kind=kind, low=low, high=high)

    def note_overruled(self, policy: Policy, name: str) -> None:
        """Say so where the file's own record has won over an option."""
        if (
            policy.hidden
            and policy.info.evidence.get("activation") != "given"
            and not set(self.given_activations) <= set(policy.activations)
        ):
            _log.warning("%s: it records %s, so --activation is ignored.", name, policy.activation)
        if self.head and self.head != policy.head.kind:
            _log.warning("%s: it records a %s head, so --head is ignored.", name, policy.head.kind)
        if self.action_bounds and not all(
            own is not None and np.size(given) in (1, own.size) and np.allclose(own, given)
            for own, given in zip((policy.head.low, policy.head.high), self.action_bounds)
        ):
            _log.warning("%s: its head is %s, so --action-bounds is ignored.", name, policy.head)


Reader = Callable[[LoadOptions], Policy]  # a source that is parsed once, and can be read with any options


def assuming(policy: Policy, *sentences: str) -> Policy:  # TEMP-ALIAS
    return evidence.assuming(policy, *(Assumption(sentence, sentence, "") for sentence in sentences))


with_evidence = evidence.with_evidence  # TEMP-ALIAS
