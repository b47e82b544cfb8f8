"""The back end as torch.compile meets it: options, foreign ops, random numbers, writes and threads."""

import gc
import subprocess
import sys
import threading
import weakref

import pytest
import torch
from torches import assert_same, check, compiled, foreign_of

import cinn_xdsl as cinn
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.importer import registry
from cinn_xdsl.torch_backend import Backend


@torch.library.custom_op("cinn_tests::twice", mutates_args=())
def twice(x: torch.Tensor, note: str = "") -> torch.Tensor:
    return x * 2 + len(note)


twice.register_fake(lambda x, note="": torch.empty_like(x))
twice.register_autograd(lambda ctx, gradient: (gradient * 2, None))


@torch.library.custom_op("cinn_tests::bump", mutates_args=("x",))
def bump(x: torch.Tensor) -> None:
    x.add_(1)


def test_the_entry_point_needs_no_import_of_ours():
    code = """
import sys, torch
x = torch.arange(6.0)
assert torch.equal(torch.compile(lambda x: x * 2 + 1, backend="cinn", options={"opt_level": 1})(x), x * 2 + 1)
assert sys.modules["cinn_xdsl"].stats().kernels_compiled == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)


class TestForeignOps:
    @pytest.mark.parametrize("dynamic", [False, True])
    def test_a_custom_op_runs_between_two_subgraphs(self, dynamic):
        def function(x):
            y = x.exp()
            return twice(y.t()[1:], 'it\'s "so"').sum(0) + y.sum(1)

        x = torch.randn(5, 7, requires_grad=True)
        forward = check(function, x, foreign=["cinn_tests.twice.default"], dynamic=dynamic).graphs[0]
        assert {kernel.name.partition("/")[0] for kernel in forward.program.kernels} == {
            "subgraph0",
            "subgraph1",
        }
        (row,) = (row for row in forward.program.explain().rows if row[0] == "foreign")
        assert row[1:4] == ("runs in PyTorch", "-", "cinn_tests.twice.default")
        assert row[4].startswith("test_backend.py:") and row[5] == "there is no mapper for it"

    def test_complex_tensors_pass_between_foreign_ops(self):
        def function(x, z):
            spectrum = torch.fft.fft(x * 2) * z.conj()
            return spectrum, torch.view_as_real(spectrum).square().sum(-1), torch.view_as_real(z).clone()

        z = torch.randn(4, 8, dtype=torch.complex64)
        backend = check(function, torch.randn(4, 8), z, foreign=None)
        assert "aten._fft_r2c.default" in foreign_of(backend) and backend.graphs[0].program.kernels
        assert compiled(function)[0](torch.randn(4, 8), z)[2].data_ptr() != z.data_ptr()

    def test_results_that_lie_by_columns(self):
        def function(x):
            factor = torch.linalg.cholesky(x @ x.t() + torch.eye(5))
            return factor, factor * 2, torch.linalg.qr(factor).R.abs()

        check(function, torch.randn(5, 5, dtype=torch.float64), foreign=None)

    def test_shapes_that_depend_on_data(self):
        def function(x):
            chosen = x[x > 0]
            return (chosen * 2).sum(), chosen.exp(), torch.zeros((x > 1).sum().item()) + 1

        ours, backend = compiled(function)
        for x in (
            torch.randn(4, 6),
            -torch.ones(4, 6),
            torch.eye(4, 6)[:1].repeat(4, 1),
            torch.randn(4, 6) * 9,
        ):
            assert_same(ours(x), function(x))
        assert len(backend.graphs) == 1 and "aten.exp.default" not in foreign_of(backend)

    def test_control_flow(self):
        def function(x):
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1

        for sign in (1, -1):
            check(function, torch.rand(3, 4) * sign, foreign=["higher_order.cond"])

    def test_a_graph_break_gives_two_graphs(self):
        def function(x):
            y = x.exp()
            return y + 1 if y.sum() > 0 else y - 1

        ours, backend = compiled(function, fullgraph=False)
        assert_same(ours(x := torch.randn(5)), function(x))
        assert len(backend.graphs) == 2

    def test_an_error_is_pytorchs_own_and_names_the_line(self):
        ours, _ = compiled(lambda x: torch.linalg.cholesky(x * 2))
        with pytest.raises(torch.linalg.LinAlgError) as caught:
            ours(-torch.eye(3))
        assert "test_backend.py" in caught.value.__notes__[0]

    def test_its_ir_runs_again_from_text(self, tmp_path):
        backend = check(lambda x: twice(x.exp()) + 1, x := torch.randn(3, 4), foreign=None)
        for stage in ("hlir", "loop"):
            (path := tmp_path / f"{stage}.mlir").write_text(backend.graphs[0].program.ir(stage))
            torch.testing.assert_close(torch.from_numpy(cinn.compile(path)(x)), x.exp() * 2 + 1)

    def test_a_users_mapper_compiles_a_custom_op(self, monkeypatch):
        monkeypatch.setattr(registry, "_USERS", {})

        @cinn.register_op_mapper("torch", "cinn_tests.twice")
        def mapper(builder, node):
            return builder.apply(hlir.MulOp, node.inputs[0], 2)

        check(lambda x: twice(x) + 1, torch.randn(3))

    def test_a_fault_in_a_users_mapper_is_raised(self, monkeypatch):
        monkeypatch.setattr(registry, "_USERS", {})
        cinn.register_op_mapper("torch", "cinn_tests.twice")(lambda builder, node: node.inputs[9])
        with pytest.raises(Exception, match=r"(?s)out of range.*in the op mapper of cinn_tests.twice"):
            compiled(lambda x: twice(x) + 1)[0](torch.randn(3))

    def test_a_typo_in_a_users_mapper_is_not_taken_for_our_fault(self, monkeypatch):
        monkeypatch.setattr(registry, "_USERS", {})

        @cinn.register_op_mapper("torch", "cinn_tests.twice")
        def mapper(builder, node):
            raise NameError("a typo")

        with pytest.raises(torch._dynamo.exc.BackendCompilerFailed) as caught:
            compiled(lambda x: twice(x) + 1)[0](torch.randn(3))
        assert isinstance(caught.value.inner_exception, NameError)

    @pytest.mark.parametrize("training", [False, True])
    def test_a_result_that_pytorch_leaves_out(self, training):
        layer = torch.nn.LSTM(4, 5, 2, batch_first=True)
        with torch._dynamo.config.patch(allow_rnn=True), torch.set_grad_enabled(training):
            check(layer, torch.randn(2, 3, 4, requires_grad=training), foreign=None)

    def test_an_op_with_effects_has_its_own_name(self):
        def function(x):
            torch.ops.aten._print("running")
            return x + 1

        check(function, torch.randn(3), foreign=["aten._print.default"])


class TestOtherTensors:
    def test_jagged(self):
        ours, _ = compiled(lambda x: x.sin() * 2, dynamic=None)
        for lengths in [(2, 5), (4, 1), (3, 3, 6)]:
            x = torch.nested.nested_tensor([torch.randn(n, 4) for n in lengths], layout=torch.jagged)
            assert_same(ours(x).unbind(), (x.sin() * 2).unbind())

    def test_a_graph_that_quantises_is_left_whole(self):
        def function(x):
            return torch.quantize_per_tensor(x * 2, 0.1, 3, torch.quint8).dequantize() + 1

        with pytest.warns(UserWarning, match="whole graph, since aten.quantize_per_tensor.default makes"):
            assert_same(compiled(function)[0](x := torch.randn(4)), function(x))


def test_a_fault_of_ours_leaves_the_graph_to_pytorch_with_a_warning(monkeypatch):
    monkeypatch.setattr("cinn_xdsl.api.torch_graphs.read_graph", lambda module: {}["oops"])
    with pytest.warns(UserWarning, match="whole graph, since compiling it failed with KeyError"):
        assert_same(compiled(torch.sin)[0](x := torch.randn(4)), x.sin())


class TestRandomOps:
    @pytest.mark.parametrize(
        "settings",
        [{}, {"aggressive_recomputation": True}, *({"activation_memory_budget": b} for b in (0.0, 0.1))],
        ids=str,
    )
    def test_the_backward_pass_sees_what_the_forward_pass_drew(self, settings):
        def function(x):
            noise = torch.randn_like(x).sin() * torch.randn_like(x).cos()
            return torch.nn.functional.dropout(x.sin(), 0.5).cos() * noise

        with torch._functorch.config.patch(settings):
            check(function, torch.randn(8, 9, requires_grad=True), foreign=None)

    def test_within_a_checkpoint(self):
        def function(x):
            inner = lambda y: torch.nn.functional.dropout(y.sin(), 0.5).cos()  # noqa: E731
            return torch.utils.checkpoint.checkpoint(inner, x * 2, use_reentrant=False).exp()

        check(function, torch.randn(8, 9, requires_grad=True), foreign=None)

    def test_they_draw_in_eagers_order(self):
        def function(x):
            late = torch.bernoulli(torch.sigmoid(twice(x.exp())))
            torch.rand(7)
            return late + torch.randn(4, 6) * torch.rand_like(x.t()).t(), torch.randint(9, (3,))

        ours, _ = compiled(function)
        x, states = torch.randn(4, 6), []
        for each in (ours, function):
            torch.manual_seed(3)
            states.append((each(x), each(x), torch.get_rng_state()))
        assert_same(*states)

    @pytest.mark.parametrize("dynamic", [False, True])
    def test_dropout_keeps_eagers_elements_in_any_layout(self, dynamic):
        def function(x):
            views = x, x.permute(2, 0, 1), x.transpose(0, 1)[:, ::2], x[0, :, :1].expand(-1, 3)
            return [torch.nn.functional.dropout(view, 0.3) for view in views]

        check(
            function, torch.randn(4, 5, 6, requires_grad=True), dynamic=dynamic, foreign=["aten.bernoulli.p"]
        )


class TestLists:
    @staticmethod
    def function(x):
        return torch.nn.functional.silu(x.exp() + 1).sum(0)

    @pytest.mark.parametrize(
        ("options", "foreign"),
        [
            ({"deny": ["aten.exp"]}, ["aten.exp.default"]),
            ({"deny": ["aten.silu", "aten.add.Tensor"]}, ["aten.silu.default", "aten.add.Tensor"]),
            ({"deny": ["aten.add.Scalar"]}, []),
            ({"deny": ["hlir.exp"]}, ["hlir.exp"]),
        ],
    )
    def test_deny(self, options, foreign):
        check(self.function, torch.randn(3, 4), options=options, foreign=foreign)

    def test_allow(self):
        backend = check(self.function, torch.randn(3, 4), options={"allow": ["aten.exp"]}, foreign=None)
        assert len(foreign_of(backend)) == backend.graphs[0].ops - 1

    def test_to_allow_an_op_is_to_allow_its_parts(self):
        function, x = lambda x: torch.nn.functional.hardswish(x).exp(), torch.randn(9)
        check(function, x, options={"allow": ["aten.hardswish"]}, foreign=["aten.exp.default"])

    @pytest.mark.parametrize("dynamic", [False, True])
    def test_with_nothing_allowed_a_whole_model_runs_in_pytorch(self, dynamic):
        block = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        x = torch.randn(3, 5, 8, requires_grad=True)
        backend = check(block, x, options={"allow": []}, foreign=None, dynamic=dynamic)
        assert [graph.kind for graph in backend.graphs] == ["forward", "backward"]

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"deny": ["aten.epx"]}, "there is no op `aten.epx`"),
            ({"allow": ["exp"]}, "there is no op `exp`"),
            ({"deny": ["aten.exp.name"]}, "there is no op `aten.exp.name`"),
            *(
                ({"deny": [f"aten.{name}"]}, f"PyTorch replaces `aten.{name}` with other ops")
                for name in ("linear", "conv2d", "softmax", "layer_norm", "add_", "add.out")
            ),
            ({"fallback": False}, "PyTorch always runs what we cannot compile"),
            ({"deny": "aten.exp"}, "deny must be a list"),
            ({"speed": 3}, "there is no option `speed`"),
        ],
    )
    def test_mistakes(self, options, message):
        with pytest.raises(cinn.CinnError, match=message):
            Backend(**options)


class TestWrites:
    def test_to_arguments_and_their_views(self):
        def function(x, y):
            x[1:].mul_(2)
            bump(y)
            y += x.t()[0]
            return x.sum() + y

        ours, _ = compiled(function)
        found = torch.randn(3, 4), torch.randn(3)
        expected = tuple(tensor.clone() for tensor in found)
        assert_same((ours(*found), found), (function(*expected), expected))

    def test_to_arguments_that_share_memory(self):
        def function(x, y):
            x.add_(1)
            return x[1:] * y

        ours, _ = compiled(function)
        a, b = torch.arange(5.0), torch.arange(5.0)
        assert_same((ours(a, a[1:]), a), (function(b, b[1:]), b))

    def test_to_a_tensor_that_the_backward_pass_needs(self):
        ours, _ = compiled(lambda x, w: x @ w.t())
        x, w = (torch.randn(4, 4, requires_grad=True) for _ in range(2))
        y = ours(x, w)
        with torch.no_grad():
            w.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()

    @pytest.mark.parametrize(
        "function",
        [
            lambda x: [torch.view_as_complex(x.clone())],
            lambda x: [(x * 1).view(torch.uint8), x.clone()[1:].view(torch.int32)],
            lambda x: [torch.ones(3, 2).view(torch.int32)],
            lambda x: [(y := x.exp()), y.clone().view(torch.int32), y.view(torch.int32)],
            lambda x: [(y := twice(x)), y.clone(), twice(x), y.clone().t()],
        ],
    )
    def test_to_a_result_reach_what_they_would_in_eager(self, function):
        found = []
        for each in (compiled(function)[0], function):
            x, seen = torch.arange(6.0).reshape(3, 2), []
            for written in range(len(function(x))):
                results = each(x)
                results[written].zero_()
                seen.append((results, x.clone(), [result.clone() for result in each(x)]))
            found.append(seen)
        assert_same(*found)

    def test_to_a_parameter_between_calls(self):
        layer, x = torch.nn.Linear(40, 40), torch.randn(8, 40)
        ours, backend = compiled(layer)
        with torch.no_grad():
            ours(x)
            layer.weight.data.mul_(3)
            layer.bias.data = torch.ones(40)
            assert_same(ours(x), layer(x))
        assert len(backend.graphs) == 1


@pytest.mark.parametrize("target", ["c", "cuda-sim", "reference"])
def test_other_targets(target):
    x = torch.randn(6, 9).t().requires_grad_()
    check(lambda x: twice(x.tanh()).softmax(0), x, options={"target": target}, foreign=None)


def test_a_call_keeps_no_tensor_alive():
    ours, _ = compiled(lambda x: twice(x * 2) + 1)
    ours(torch.randn(5))
    gc.disable()
    try:
        x = torch.randn(5)
        references = weakref.ref(x), weakref.ref(ours(x))
        del x
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


class TestThreads:
    def test_kernels_run_on_pytorchs_threads(self):
        code = """
import os, torch, cinn_xdsl as cinn
torch.set_num_threads(3), cinn.set_num_threads(3)
x = torch.randn(1000, 1000)
function = torch.compile(lambda x: (x * 2).sum(1), backend="cinn", dynamic=False)
function(x[:1, :1].clone())
expected = (x * 2).sum(1)
threads = len(os.listdir("/proc/self/task"))
found = function(x)
torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-3)
assert len(os.listdir("/proc/self/task")) == threads
for count in (1, 2, 5):
    torch.set_num_threads(count)
    assert torch.equal(function(x), found)
"""
        subprocess.run([sys.executable, "-c", code], check=True)

    def test_calls_from_many_threads(self):
        ours, _ = compiled(lambda x: twice(x * 3) + 1)
        inputs = torch.randn(4, 300, 300)
        ours(inputs[0])
        right = []

        def work(x):
            right.append(all(torch.equal(ours(x), x * 3 * 2 + 1) for _ in range(30)))

        threads = [threading.Thread(target=work, args=(x,)) for x in inputs]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert right == [True] * 4
