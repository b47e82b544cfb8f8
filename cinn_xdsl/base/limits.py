"""The limits on what the compiler takes. Each is far above real use, and docs/limits.md has their table.

Those on nesting are such that the deepest input leaves a caller 300 of Python's 1,000 frames.
"""

from __future__ import annotations

from dataclasses import dataclass

from cinn_xdsl.base.errors import CinnValueError, Place


@dataclass(frozen=True)
class Limit:
    most: int
    finding: str
    """What was found, with `{}` for the value."""
    hint: str | None = None

    def check(self, value: int, place: Place | None = None) -> None:
        if value > self.most:
            raise self.error(value, place)

    def error(self, value: int, place: Place | None = None) -> CinnValueError:
        message = f"{self.finding.format(f'{value:,}')}, but the limit is {self.most:,}"
        return CinnValueError(message, place=place, hint=self.hint)


# NumPy's own.
RANK = Limit(64, "an array has {} axes", "NumPy allows no more, so merge some of them")
ARRAY_BYTES = Limit(2**63 - 1, "an array has {} bytes")
# A loop that never ends is traced for about a minute, and takes under 1 GB.
OPS = Limit(
    500_000,
    "the program has at least {} ops",
    "split it into several, or write its loops with cinn.fori_loop, cinn.while_loop or hlir.for",
)

# The deepest loops, with the kernel and the module around them and a few conditions within.
REGION_DEPTH = Limit(72, "regions are nested {} deep")
ATTRIBUTE_DEPTH = Limit(32, "attributes and types are nested {} deep")
# Aliases can double an attribute in each line.
ATTRIBUTE_PARTS = Limit(2**22, "written out, an attribute has {} parts")
NUMBER_DIGITS = Limit(2000, "a number has {} characters")
INTEGER_BITS = Limit(1024, "an integer type has {} bits")
# xDSL checks and stores every element of a splat. Our own ops take none.
DENSE_ELEMENTS = Limit(
    2**18, "a dense attribute has {} elements", "use hlir.constant, where one element fills any shape"
)

EXPRESSION_DEPTH = Limit(64, "an index expression is nested {} deep")
# What is printed must read back, and a call may print as `((a + 1) floordiv 2)`.
BRACKET_DEPTH = Limit(2 * EXPRESSION_DEPTH.most, "the brackets of an index expression are nested {} deep")
EXPRESSION_TERMS = Limit(1024, "multiplied out, an index expression has {} terms")
# Proofs multiply expressions by each other, so the compiler's own may be longer than those in text.
PRODUCT_TERMS = Limit(2**16, "multiplied out, a product of index expressions has {} terms")
EXPRESSION_FACTORS = Limit(256, "a term of an index expression has {} factors")
EXPRESSION_CHARACTERS = Limit(2**20, "written out, an index expression has {} characters")

CONTAINER_DEPTH = Limit(
    100, "tuples, lists, dicts and objects are nested {} deep", "flatten them, and see that none holds itself"
)
# A body is traced at least twice, and with it each loop that it holds.
TRACED_LOOP_DEPTH = Limit(
    10,
    "fori_loop and while_loop are nested {} deep",
    "merge some, or use Python's own for short ones",
)
LOOP_DEPTH = Limit(64, "a kernel's loops are nested {} deep", "give the inner ones a stage of their own")

GRAPH_DEPTH = Limit(48, "functions and subgraphs are nested {} deep")
NODES = Limit(500_000, "with its functions and loops written out, the model has at least {} nodes")
LISTED_ELEMENTS = Limit(2**16, "a list of extents or axes has {} elements")
KNOWN_ELEMENTS = Limit(2**27, "a value of {} elements would be computed while importing")
SPARSE_ELEMENTS = Limit(2**31, "made dense, a sparse tensor has {} elements")
# Protobuf's own, for a file. A subgraph takes three.
MESSAGE_DEPTH = Limit(100, "protobuf's messages are nested {} deep", "a file can nest about 30 subgraphs")
MESSAGE_FIELDS = Limit(2**24, "one of protobuf's messages has at least {} fields")
JSON_DEPTH = Limit(200, "JSON is nested {} deep")

TEXT_BYTES = Limit(2**29, "the file has at least {} bytes", "large weights belong in a file of their own")
# Protobuf's own.
ONNX_GRAPH_BYTES = Limit(2**31 - 1, "without its large tensors, the model has at least {} bytes")
# The weights of a model with 250 billion parameters in f32.
SAVED_PROGRAM_BYTES = Limit(2**40, "the saved program has {} bytes")
# JSON takes many times its size in memory. A model of a thousand kernels has an index of about a megabyte.
SAVED_INDEX_BYTES = Limit(2**28, "the saved program's index has {} bytes")
