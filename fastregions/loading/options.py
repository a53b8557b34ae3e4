"""What the user may tell a loader."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from ..activations import Activation
from ..errors import PolicyError
from ..head import Head
from ..limits import MAX_CHECKPOINT_BYTES
from ..policy import Policy

_log = logging.getLogger("fastregions")


@dataclass(frozen=True)
class LoadOptions:
    """Options fill in what a file doesn't record, so that one set can serve a folder of mixed formats."""

    activation: str | None = None
    network: str | None = None
    head: str | None = None
    action_bounds: tuple[Any, Any] | None = None
    normalizer: Any = None  # None: the policy's own; False: none; else a file or a Normalizer
    max_bytes: int = MAX_CHECKPOINT_BYTES

    def require_activation(self, why: str) -> str:
        if self.activation is None:
            raise PolicyError(
                f"{why}, and a wrong guess gives a plausible, wrong map. "
                "Give it with --activation (activation= in Python), for example relu, tanh or elu."
            )
        return self.activation

    def given_head(self, default: Head) -> Head:
        """`default`, as the user's head and bounds amend it."""
        kind = self.head or ("clip" if self.action_bounds and default.kind == "linear" else default.kind)
        if kind in ("argmax", "softmax", "binary") and kind != default.kind:
            return Head(kind)
        low, high = self.action_bounds or (default.low, default.high)
        return replace(default, kind=kind, low=low, high=high)

    def note_overruled(self, policy: Policy, name: str) -> None:
        """Say so where the file's own record has won over an option."""
        if self.activation and policy.hidden:
            given = {Activation.parse(part) for part in self.activation.split(",")}
            if given != set(policy.activations):
                _log.warning("%s: it records %s, so --activation is ignored.", name, policy.activation)
        if self.head and self.head != policy.head.kind:
            _log.warning("%s: it records a %s head, so --head is ignored.", name, policy.head.kind)


def with_evidence(policy: Policy, **evidence: str) -> Policy:
    return replace(policy, info=replace(policy.info, evidence=policy.info.evidence | evidence))
