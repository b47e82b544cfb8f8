"""Checks a file's records against their annotations, so that a wrong one is refused before it is used."""

from __future__ import annotations

from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints


def check_type(value: object, annotation: Any, name: str) -> None:
    """Raise `TypeError` for the first part of `value` that has another type than it is declared with."""
    if not _fits(value, annotation):
        raise TypeError(f"`{name}` has the wrong type")


def _fits(value: Any, annotation: Any) -> bool:
    if isinstance(annotation, UnionType):
        return any(_fits(value, choice) for choice in get_args(annotation))
    if annotation is Any:
        return True
    if not isinstance(value, get_origin(annotation) or annotation):
        return False
    if is_dataclass(value):
        for name, declared in _annotations(annotation).items():
            check_type(getattr(value, name), declared, name)
    elif isinstance(value, dict):
        return all(_fits(item, tuple[get_args(annotation)]) for item in value.items())  # type: ignore[misc]
    elif get_origin(annotation) is tuple:
        parts = get_args(annotation)
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(value) == len(parts) and all(map(_fits, value, parts))
    return True


_annotations = cache(get_type_hints)
