"""Verifies a whole module at any stage: what `dialects.verify` checks, and what needs analysis."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from cinn_xdsl.analysis.host_loops import variables_around
from cinn_xdsl.analysis.verification.calls import check_calls
from cinn_xdsl.analysis.verification.hosts import callees_of, check_host, symbols_given
from cinn_xdsl.analysis.verification.kernels import check_kernel
from cinn_xdsl.analysis.verification.partitions import check_partition
from cinn_xdsl.analysis.verification.settings import check_settings
from cinn_xdsl.analysis.verification.stages import check_stage, content_of
from cinn_xdsl.analysis.verification.threads import check_threads
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import loop, verify
from cinn_xdsl.dialects.kernels import NamedKernel
from cinn_xdsl.dialects.module import target_of


def verify_module(module: ModuleOp) -> None:
    """Raise a `CinnError` at the first op that is not valid."""
    verify.verify_module(module)
    _check_whole(module)


def verify_program(module: ModuleOp) -> None:
    """`verify_module`, and that the module has an entry function which the pipeline can compile."""
    verify.verify_program(module)
    _check_whole(module)


def _check_whole(module: ModuleOp) -> None:
    """Each check relies on those before it."""
    check_settings(module)
    check_partition(module, verify_program)
    check_stage(module)
    kernels = {op.label: op for op in module.ops if isinstance(op, NamedKernel)}
    hosts = [op for op in module.ops if isinstance(op, FuncOp) and content_of(op) in ("sched", "loop")]
    uncalled, on_gpu = dict(kernels), isinstance(target_of(module), Gpu)
    for host in hosts:
        check_host(host, kernels)
        called = ((name, tuple(variables_around(op))) for op in host.walk() for name in callees_of(op))
        for name, variables in dict.fromkeys(called):
            check_kernel(kernels[name], symbols_given(host), variables)
            uncalled.pop(name, None)
        check_calls(host, kernels, on_gpu)
    for kernel in uncalled.values():
        check_kernel(kernel, None)
    for kernel in kernels.values():
        if isinstance(kernel, loop.KernelOp):
            check_threads(kernel)
