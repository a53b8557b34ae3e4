"""An assumption: something that a loader took to be true, because the checkpoint doesn't record it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Assumption:
    """A guess that would change the policy if it were wrong.

    Code decides by `kind`, `option` and `severity`. `fact` and `remedy` are only ever shown to the user.

    To add one, build it where the guess is made. Hand it to `SavedWeights.assume` or `Plan.assume` for
    bare weights, or to `loading.evidence.assuming` for a finished policy.

    Attributes:
        kind: What the guess is about, such as "normalizer" or "skips". A policy has at most one assumption
            of each kind, so a library's own replaces the general one.
        fact: What was assumed, as a sentence.
        remedy: How to confirm or correct it, as a sentence that names the flags.
        option: The field of `LoadOptions` that settles it. "check" means that only examples can.
        related_options: Other options that may be needed if the guess is wrong. `--check` keeps the
            assumption while the examples fit another value of `option` or of one of these.
        severity: "warning" if the guess is likely to be wrong, so that even a Python caller is told.
    """

    kind: str
    fact: str
    remedy: str
    option: str = "check"
    related_options: tuple[str, ...] = ()
    severity: Literal["note", "warning"] = "note"

    @property
    def sentence(self) -> str:
        """The assumption as users read it."""
        return f"{self.fact} {self.remedy}".strip()
