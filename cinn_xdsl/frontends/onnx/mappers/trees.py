"""Ensembles of decision trees. Every sample goes down every tree at once, a level at a time."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.features import best_labels, listed, rows_of, transformed
from cinn_xdsl.frontends.onnx.mappers.operands import chosen, maps

# In the order of their numbers.
_TESTS: dict[str, Callable[[Term, Term], Term]] = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": Term.equals,
    "BRANCH_NEQ": Term.differs,
}
_MEMBER = len(_TESTS)
_AGGREGATES: dict[str, tuple[type[hlir.ReduceOp], np.ufunc, float]] = {
    "AVERAGE": (hlir.SumOp, np.add, 0.0),
    "SUM": (hlir.SumOp, np.add, 0.0),
    "MIN": (hlir.ReduceMinOp, np.minimum, np.inf),
    "MAX": (hlir.ReduceMaxOp, np.maximum, -np.inf),
}


@dataclass(frozen=True)
class _Forest:
    """Tables with a row for each node. A leaf is its own child."""

    roots: NDArray[Any]
    children: NDArray[Any]
    """[node, outcome of its test]."""
    features: NDArray[Any]
    thresholds: NDArray[Any]
    tests: NDArray[Any]
    missing_is_true: NDArray[Any]
    members: NDArray[Any]
    """The set of each node that tests for one, padded with NaN."""
    votes: tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
    """Leaves, each with a target and a weight."""

    def depth(self) -> int:
        tables = self.children, self.features, self.thresholds, self.tests, self.missing_is_true
        if len(set(map(len, tables))) != 1 or len(set(map(len, self.votes))) != 1 or not len(self.roots):
            raise CinnValueError("the attributes that describe the nodes differ in length, or are empty")
        for nodes in (self.roots, self.children, self.votes[0]):
            if ((nodes < 0) | (nodes >= len(self.children))).any():
                raise CinnValueError("a tree refers to a node that does not exist")
        level, is_leaf = self.roots, (self.children == np.arange(len(self.children))[:, None]).all(1)
        for depth in range(len(self.children)):
            if not len(level := level[~is_leaf[level]]):
                return depth
            level = np.unique(self.children[level])
        raise CinnValueError("a tree has a cycle")


def _leaves(b: ModelBuilder, forest: _Forest, x: SSAValue) -> SSAValue:
    """[sample, tree]."""
    depth, dtype = forest.depth(), dtype_of(x)
    features, children = (b.constant(t, DType.i64) for t in (forest.features, forest.children.ravel()))
    thresholds, members = (b.constant(t, dtype) for t in (forest.thresholds, forest.members))
    tests, missing_is_true = (
        b.constant(forest.tests, DType.u8),
        b.constant(forest.missing_is_true, DType.bool),
    )
    at = b.broadcast(b.constant(forest.roots, DType.i64), [shape_of(x)[0], len(forest.roots)])
    used = np.unique(forest.tests[forest.children[:, 0] != forest.children[:, 1]]).tolist()
    if not set(used) <= set(range(_MEMBER + 1)):
        raise CinnValueError(f"the modes of the nodes are {used}, but must be from 0 to {_MEMBER}")
    for _ in range(depth):
        value, outcomes = Term(b, b.take_along_axis(x, b.take(features, at, 0), 1)), []
        for test in used:
            if test == _MEMBER:
                matches = Term(b, b.take(members, at, 0)).equals(b.expand_dims(value.value, -1))
                outcome = Term(b, b.reduce(hlir.AnyOp, matches.value, -1))
            else:
                outcome = [*_TESTS.values()][test](value, Term(b, b.take(thresholds, at, 0)))
            outcomes.append(outcome & Term(b, b.take(tests, at, 0)).equals(test) if used[1:] else outcome)
        if forest.missing_is_true.any():
            outcomes.append(value.differs(value) & b.take(missing_is_true, at, 0))
        turn = reduce(operator.or_, outcomes).cast(DType.i64) if outcomes else 0
        at = b.take(children, (Term(b, at) * 2 + turn).value, 0)
    return at


def _scores(b: ModelBuilder, node: MappedNode, forest: _Forest, targets: int) -> Term:
    names = {name: name for name in _AGGREGATES}
    aggregate = chosen(node, "aggregate_function", {**names, **dict(enumerate(names))}, "SUM")
    op, combine, nothing = _AGGREGATES[aggregate]
    dtype = DType.f64 if dtype_of(node.inputs[0]) is DType.f64 else DType.f32
    at = _leaves(b, forest, rows_of(b, b.cast(node.inputs[0], dtype)))
    leaves, voted, weights = forest.votes
    if targets < 1 or ((voted < 0) | (voted >= targets)).any():
        raise CinnValueError(f"a leaf has a weight for none of the {targets} targets")
    table = np.full((len(forest.children), targets), nothing)
    combine.at(table, (leaves, voted), weights)
    scores = Term(b, b.reduce(op, b.take(b.constant(table, dtype), at, 0), 1))
    scores = scores.where(scores.differs(nothing), 0) if nothing else scores
    scores = scores / len(forest.roots) if aggregate == "AVERAGE" else scores
    base = listed(node, "base_values_as_tensor", "base_values", default=0)
    return scores + b.broadcast(b.constant(base, dtype), [targets]) if base.any() else scores


def _branches(node: MappedNode) -> list[NDArray[Any]]:
    """The features, and where a missing value goes."""
    features = listed(node, "nodes_featureids")
    return [features, listed(node, "nodes_missing_value_tracks_true", default=np.zeros_like(features))]


def _numbered_forest(node: MappedNode) -> _Forest:
    """From the form of opset 5, whose leaves are numbered apart from the other nodes."""
    tests, targets = listed(node, "nodes_modes"), listed(node, "leaf_targetids")
    sides = [(listed(node, f"nodes_{s}nodeids"), listed(node, f"nodes_{s}leafs")) for s in ("false", "true")]
    if {len(table) for side in sides for table in side} != {len(tests)}:
        raise CinnValueError("the attributes that describe the nodes differ in length")
    leaves = len(tests) + np.arange(len(targets))
    children = np.stack(
        [np.concatenate([ids + len(tests) * (flags != 0), leaves]) for ids, flags in sides], 1
    )
    values = listed(node, "membership_values", default=[np.nan]).astype(float)
    sets = np.split(values, np.flatnonzero(np.isnan(values)) + 1)
    members = np.full((len(children), max(map(len, sets))), np.nan)
    for row, found in zip(np.flatnonzero(tests == _MEMBER), sets):
        members[row, : len(found)] = found
    tables = [*_branches(node), listed(node, "nodes_splits"), tests]
    features, missing, thresholds, tests = (np.pad(table, (0, len(leaves))) for table in tables)
    votes = leaves, targets, listed(node, "leaf_weights")
    return _Forest(listed(node, "tree_roots"), children, features, thresholds, tests, missing, members, votes)


def _named_forest(node: MappedNode, prefix: str) -> _Forest:
    """From the older form, which names a node by its tree and its number in that."""
    trees, modes = listed(node, "nodes_treeids"), listed(node, "nodes_modes")
    rows = {key: row for row, key in enumerate(zip(trees, listed(node, "nodes_nodeids")))}

    def found(trees: NDArray[Any], name: str) -> NDArray[Any]:
        if len(numbers := listed(node, name)) != len(trees):
            raise CinnValueError(f"`{name}` has {len(numbers)} elements, but needs {len(trees)}")
        return np.array([rows.get(key, -1) for key in zip(trees, numbers)], np.int64)

    features, missing = _branches(node)
    if not set(modes) <= {"LEAF", *_TESTS} or {len(modes), len(features)} != {len(trees)}:
        raise CinnValueError(f"each node needs a feature, and a mode among LEAF, {', '.join(_TESTS)}")
    is_leaf, own = modes == "LEAF", np.arange(len(trees))
    children = np.stack(
        [np.where(is_leaf, own, found(trees, f"nodes_{s}nodeids")) for s in ("false", "true")], 1
    )
    tests = np.array([0 if mode == "LEAF" else [*_TESTS].index(mode) for mode in modes])
    thresholds = listed(node, "nodes_values_as_tensor", "nodes_values")
    leaves = found(listed(node, f"{prefix}_treeids"), f"{prefix}_nodeids")
    votes = (
        leaves,
        listed(node, f"{prefix}_ids"),
        listed(node, f"{prefix}_weights_as_tensor", f"{prefix}_weights"),
    )
    roots = np.sort(np.unique(trees, return_index=True)[1])
    return _Forest(roots, children, features * ~is_leaf, thresholds, tests, missing, np.zeros((0, 0)), votes)


@maps("ai.onnx.ml.TreeEnsemble")
def _ensemble(b: ModelBuilder, node: MappedNode) -> SSAValue:
    scores = _scores(b, node, _numbered_forest(node), node.attributes.get("n_targets", 1))
    return transformed(node, scores).cast(dtype_of(node.inputs[0])).value


@maps("ai.onnx.ml.TreeEnsembleRegressor")
def _regressor(b: ModelBuilder, node: MappedNode) -> SSAValue:
    scores = _scores(b, node, _named_forest(node, "target"), node.attributes.get("n_targets", 1))
    return transformed(node, scores).cast(DType.f32).value


@maps("ai.onnx.ml.TreeEnsembleClassifier")
def _classifier(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    """Labels are integers, and there are at least three."""
    if len(labels := listed(node, "classlabels_int64s")) < 3:
        raise Unsupported("runtimes do not agree on the scores of two classes")
    scores = _scores(b, node, _named_forest(node, "class"), len(labels))
    return [best_labels(b, labels, scores), transformed(node, scores).cast(DType.f32).value]
