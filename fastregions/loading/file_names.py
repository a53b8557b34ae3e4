"""What a checkpoint's file name says."""

import re
from pathlib import Path

_COUNT = r"(?:epoch|ep|(?:time)?step|iter(?:ation)?|update|episode)s?"
_NUMBER = r"(?P<number>\d{1,18})"
_PATTERNS = [
    re.compile(rf"(?<![\dv]){_NUMBER}[-_]?{_COUNT}$", re.IGNORECASE),
    re.compile(rf"(?<![a-z]){_COUNT}[-_= ]?{_NUMBER}(?!\d)", re.IGNORECASE),
    re.compile(rf"(?<![\dv]){_NUMBER}[-_]?{_COUNT}(?![a-z])", re.IGNORECASE),
    re.compile(rf"(?:^|[-_ ]|model|checkpoint|ckpt){_NUMBER}$", re.IGNORECASE),
]
_NOT_A_COUNT = re.compile(
    r"(?<![a-z])(?:seed|s|run|trial|fold|v|version|rank|worker|\d+)[-_ ]$", re.IGNORECASE
)


def run_and_epoch(path: Path) -> tuple[str, int | None]:
    """The name without its epoch or step number, and that number."""
    stem = path.stem if re.fullmatch(r"\.[A-Za-z]\w*", path.suffix) else path.name
    for pattern in _PATTERNS:
        if found := pattern.search(stem):
            bare = pattern is _PATTERNS[-1]
            if bare and _NOT_A_COUNT.search(stem[: found.start("number")]):
                break
            start = found.start("number") if bare else found.start()
            parts = (stem[:start].rstrip("-_ "), stem[found.end() :].lstrip("-_ "))
            return "_".join(part for part in parts if part), int(found["number"])
    return stem, None


def counts_steps(path: Path) -> bool:
    """Whether the number in its name is of time steps."""
    found = next(filter(None, (pattern.search(path.stem) for pattern in _PATTERNS)), None)
    return found is not None and "step" in found[0].lower()


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key under which `9` comes before `10`."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d{1,18})", text)]
