"""Nested lists, tuples and dicts."""

from __future__ import annotations

from typing import Any


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, list | tuple) else [tree]


def mapped(function: Any, tree: Any) -> Any:
    """The tree with `function` of each leaf. It has only plain lists, tuples and dicts."""
    if isinstance(tree, dict):
        return {key: mapped(function, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(mapped(function, item) for item in tree)
    return function(tree)
