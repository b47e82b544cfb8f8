import subprocess
import sys

import pytest

from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.runtime.cuda.nvrtc import compile_source

ARITHMETIC = """
extern "C" __global__ void k(float* p) { p[0] = sqrtf(p[1] * p[2] + p[3]) / p[4]; }
"""

CROWDED = """
__device__ __noinline__ float products(float* p) {
  float a[64], sum = 0;
  #pragma unroll
  for (int i = 0; i < 64; i++) a[i] = p[i];
  #pragma unroll
  for (int i = 0; i < 256; i++) sum += a[i % 64] * a[i * 7 / 4 % 64];
  return sum;
}
extern "C" __global__ void __launch_bounds__(1024, 2) spills(float* p) { p[0] = products(p); }
extern "C" __global__ void indexes(float* p, int n) {
  float a[64];
  for (int i = 0; i < n; i++) a[i] = p[i] + 1;
  for (int i = 0; i < n; i++) p[i] = a[(int)p[i]];
}
extern "C" __global__ void shares(float* p, int n) {
  __shared__ float s[32];
  s[threadIdx.x] = p[0];
  __syncthreads();
  p[1] = s[n];
}
"""


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_makes_a_cubin_and_ptx(arch):
    compiled = compile_source(ARITHMETIC, arch)
    assert compiled.cubin.startswith(b"\x7fELF")
    assert f".target {arch}" in compiled.ptx and "\0" not in compiled.ptx


def test_rounds_once_for_each_op_unless_told_otherwise():
    exact, fast = (compile_source(ARITHMETIC, "sm_90", fast_math).ptx for fast_math in (False, True))
    assert "fma" not in exact and "fma.rn" in fast
    for ptx in (exact, fast):
        assert "div.rn.f32" in ptx and "sqrt.rn.f32" in ptx and ".ftz" not in ptx


def test_reports_what_each_kernel_uses():
    kernels = compile_source(CROWDED, "sm_90").kernels
    assert list(kernels) == ["indexes", "shares", "spills"]
    assert kernels["spills"].spill_bytes > 0 and kernels["spills"].registers == 32
    assert (kernels["indexes"].stack_bytes, kernels["indexes"].spill_bytes) == (256, 0)
    assert (kernels["shares"].shared_bytes, kernels["shares"].stack_bytes) == (128, 0)


def test_finds_the_headers_of_the_narrow_floats():
    source = """#include <cuda_fp16.h>
    #include <cuda_bf16.h>
    extern "C" __global__ void k(__half* a, __nv_bfloat16* b) { *b = __float2bfloat16(__half2float(*a)); }"""
    assert list(compile_source(source, "sm_80").kernels) == ["k"]


def test_a_source_may_have_no_kernel():
    assert compile_source("", "sm_90").kernels == {}


def test_an_error_quotes_the_compiler():
    with pytest.raises(CinnError, match=r'(?s)for sm_90.*kernels.cu\(1\).*"nothing" is undefined'):
        compile_source('extern "C" __global__ void k() { nothing(); }', "sm_90")


def test_an_unknown_architecture_lists_the_known_ones():
    with pytest.raises(CinnValueError, match=r"(?s)'sm_35'.*it knows .*sm_90"):
        compile_source(ARITHMETIC, "sm_35")


@pytest.mark.parametrize("package", ["cuda", "nvidia"])
def test_a_missing_extra_says_how_to_install_it(package):
    script = f"""
import sys
from cinn_xdsl.runtime.cuda.nvrtc import CinnError, compile_source
assert "cuda.bindings" not in sys.modules
for name in [name for name in sys.modules if name.startswith("{package}.")] + ["{package}"]:
    sys.modules[name] = None
try:
    compile_source("", "sm_90")
except CinnError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install '.[cuda]'" in result.stdout, result.stderr
