"""Whatever is in a file, reading it gives a module or an error that names a place in it."""

import io
import random
import re

import pytest
from modules import ROOT, SOFTMAX, parse
from xdsl.printer import Printer

from cinn_xdsl import CinnError
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.forms import form_of
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of
from cinn_xdsl.dialects.reading import parse_module, read_module
from cinn_xdsl.dialects.verify import verify_module

TEXT = SOFTMAX.read_text()

SAVED_AS = {
    "bom": b"\xef\xbb\xbf" + TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "tabs": TEXT.replace("  ", "\t").encode(),
    "no final newline": TEXT.rstrip().encode(),
    "non-ascii comment": TEXT.replace("Softmax", "Größe \u2028 行").encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_files_as_editors_save_them(how, tmp_path):
    path = tmp_path / "with space.mlir"
    path.write_bytes(SAVED_AS[how])
    module = read_module(path)
    assert str(module) == str(read_module(SOFTMAX))
    place = place_of(entry_function(module).body.block.first_op)
    assert place.line == 9
    assert place.excerpt()[0].strip().startswith("%top = hlir.reduce_max")


def test_an_error_quotes_the_file_as_it_is_now(tmp_path):
    path = tmp_path / "edited.mlir"
    for typo in ("hlir.first", "hlir.second"):
        path.write_text(TEXT.replace("hlir.exp", typo))
        with pytest.raises(CinnError, match=f":13:11: error: there is no op {typo}\n  %exps = {typo} "):
            read_module(path)


def test_an_error_quotes_only_the_near_part_of_a_long_line():
    with pytest.raises(CinnError) as caught:
        parse_module("builtin.module {} " * 1000 + "typo " * 1000)
    _, line, caret = str(caught.value).splitlines()
    assert len(line) <= 400 and line.index("typo") == caret.index("^")


def test_inputs_are_named_as_written():
    module = parse("func.func @f(%x_1: <f32[]>, %x_2: <f32[]>, %0: <f32[]>, %w: <f32[]>) { func.return }")
    for each in (module, parse(str(module))):
        assert names_of(entry_function(each))[0] == ["x_1", "x_2", "input2", "w"]


def test_a_written_location_is_kept():
    module = parse('func.func @f() { func.return loc("model.py":14:2) }')
    assert str(place_of(entry_function(module).body.block.first_op)) == "model.py:14:2"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "1:1: error: expected an operation"),
        (b"`", "1:1: error: Unexpected character"),
        (b"// text\n\x08\x93NUMPY", "2:2: error: this is not textual IR: byte 0x93"),
        (b'"' + b"never closed " * 100, "1:1: error: this string is not closed"),
        (b"builtin.module {" * 500, "regions are nested 73 deep, but the limit is 72"),
        (b"!t = !hlir.tensor<f32[" + b"(" * 5000, "an index expression are nested 129 deep"),
        (b"#a = " + b"[" * 5000, "attributes and types are nested 33 deep"),
        (b"#a = dense<" + b"[" * 5000, "nested too deeply"),
    ],
    ids=["empty", "first token", "binary", "string", "regions", "expression", "attribute", "dense"],
)
def test_files_that_are_not_ir(data, message, tmp_path):
    (path := tmp_path / "bad.mlir").write_bytes(data)
    with pytest.raises(CinnError, match=message):
        read_module(path)


NORM = """!m = !hlir.tensor<f32[n, 8]>
!row = !hlir.tensor<f32[8]>
func.func @main(%x: !m, %w: !row) -> !m {
  %y = hlir.mul %x, %x : !m // squares
  %z = hlir.rms_norm %y, %w over [1] epsilon 1.0e-05 : !m, !row
  func.return %z : !m
}
"""
MUL = "its form is hlir.mul %lhs, %rhs : type(result)"
DIVIDES = "an index expression divides with floordiv and mod"


@pytest.mark.parametrize(
    ("old", "new", "where", "message", "hint"),
    [
        ("%x, %x : !m", "%x, %x", "4:23", "expected `:`", MUL),
        ("%x, %x", "%x, 2.0", "4:21", "expected an operand", MUL),
        ("%x, %x", "%x, %w", "4:21", "%w is f32[8], but is used as f32[n, 8]", None),
        ("%x : !m", "%x : !mm", "4:26", "!mm is not defined", None),
        ("%x : !m", "%x : !m -> !m", "4:29", "expected an operation or `}`", None),
        ("%y =", "y =", "4:3", "there is no op y", "the name of a value starts with %, as in %y"),
        ("%y =", "%y, %t =", "4:3", "this op has 1 result, but 2 names", None),
        ("hlir.mul", "hlir.multiply", "4:8", "there is no op hlir.multiply", "did you mean hlir.mul?"),
        ("hlir.mul", "hlir.sum", "4:8", "there is no op hlir.sum", "did you mean hlir.reduce_sum?"),
        ("hlir.mul", "arith.mulf", "4:3", "this op cannot take !hlir.tensor<f32[n, 8]>", None),
        ("1.0e-05", "1e-05", "5:46", "expected a float literal", "a float needs a point, as in 1.0e-5"),
        ("%z : !m", "%z : !m, !m", "6:26", "this op has 1 operand, but 2 types", None),
        ("  func.return %z : !m\n", "", "5:3", "the body of func.func must end with func.return", None),
        ("}\n", "", "3:1", "the body of func.func has no closing `}`", None),
        ("f32[8]", "f32[n / 2]", "2:27", "expected `]`", DIVIDES),
        ("f32[8]", "f32[n // 2]", "2:26", "expected `]`", DIVIDES),
        ("f32[8]", "f32[-1]", "2:28", "the extent -1 of f32[-1] is negative", None),
        (
            "!row = !hlir.tensor",
            "!row = !hlir.tensr",
            "2:9",
            "there is no type or attribute hlir.tensr",
            None,
        ),
        ("-> !m {", '-> !m attributes {cinn.input = ["a"]} {', "3:1", "func.func has no attribute", "it has"),
    ],
)
def test_a_slip_is_blamed_where_it_is(old, new, where, message, hint):
    with pytest.raises(CinnError) as caught:
        verify_module(parse_module(NORM.replace(old, new, 1), "f"))
    assert str(caught.value).startswith(f"f:{where}: error: {message}")
    assert caught.value.hint is None if hint is None else caught.value.hint.startswith(hint)


@pytest.mark.parametrize("dialect", [hlir.Hlir, sched.Sched, loop.Loop], ids=lambda dialect: dialect.name)
def test_forms_keep_nothing_of_the_format_language(dialect):
    for form in filter(None, map(form_of, dialect.operations)):
        assert not re.search(r"[$`^?]|\bcustom\b|attr-dict|\[ ", form), form


def mutated(text, generator):
    """`text` with a few of its tokens dropped, repeated, or replaced by others of its own."""
    tokens = re.findall(r"[%@!^#]?[\w.]+|\s+|.", text)
    solid = [position for position, token in enumerate(tokens) if not token.isspace()]
    for position in generator.sample(solid, generator.randint(1, 2)):
        token = tokens[position]
        alike = [tokens[p] for p in solid if tokens[p][:1].isalnum() == token[0].isalnum()]
        tokens[position] = generator.choice(["", f"{token} {token}", "-1", *generator.choices(alike, k=5)])
    return "".join(tokens)


def functions_to_mutate():
    module = read_module(ROOT / "tests/filecheck/dialects/hlir/syntax.mlir")
    for function in module.ops:
        yield str(function)
        Printer(stream := io.StringIO(), print_generic_format=True).print_op(function)
        yield stream.getvalue()


def test_mutated_files_verify_or_get_a_short_located_error():
    generator, refused = random.Random(0), 0
    texts = [mutated(text, generator) for text in functions_to_mutate() for _ in range(25)]
    for text in texts:
        try:
            verify_module(parse_module(text, "mutant.mlir"))
        except CinnError as error:
            refused += 1
            assert re.match(r"mutant\.mlir:\d+:\d+: error: \S", str(error)), text
            assert len(str(error).splitlines()) <= 4, text
    assert len(texts) / 2 < refused < len(texts)
