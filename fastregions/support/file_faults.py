"""Tell a damaged file from a fault of ours. Only other people's parsers are excused for failing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from ..errors import FastRegionsError, PolicyError

Shape = TypeVar("Shape")


def damaged(cause: str) -> PolicyError:
    return PolicyError(f"it is damaged or truncated ({cause[:160]}). Copy or save it again.")


@contextmanager
def parsing() -> Iterator[None]:
    """Around one call of a library on a file's bytes: they fail on damage in every way there is."""
    try:
        yield
    except FastRegionsError:
        raise
    except Exception as error:
        raise damaged(f"{type(error).__name__}: {error}") from error


@contextmanager
def following(what: str) -> Iterator[None]:
    """Around one operation that a file asks for, on arguments that are the file's word."""
    try:
        yield
    except FastRegionsError:
        raise
    except Exception as error:
        raise PolicyError(
            f"its {what[:80]} has arguments that can't be followed ({type(error).__name__}: "
            f"{str(error)[:120]}). If the file is sound, export the network to ONNX."
        ) from error


def structured(content: Any, shape: type[Shape]) -> Shape:
    """Parsed JSON, or the like, as the dataclass or type `shape`, with every field's type checked."""
    try:
        return msgspec.convert(content, shape)
    except msgspec.ValidationError as error:
        raise damaged(str(error)) from None


@contextmanager
def raising(error_type: type[FastRegionsError]) -> Iterator[None]:
    """Report our errors as `error_type`, for a file that isn't a policy but shares its readers."""
    try:
        yield
    except FastRegionsError as error:
        raise error_type(str(error)) from None
