"""Runs the bodies of `element_harness` as CUDA kernels, on any `Device`."""

import numpy as np

from cinn_xdsl.backends.cuda.elements import Elements
from cinn_xdsl.runtime.cuda.device import KernelCall, Pointer

BLOCKS, THREADS = 2, 32
LEGACY_STREAM = 1


class LikeLLVM:
    """CUDA's `Elements` behind the signatures of LLVM's. A builder is a list of statements."""

    def __init__(self):
        self.elements = Elements()

    def constant(self, value, dtype, lanes):
        return self.elements.constant(value, dtype)

    def from_memory(self, builder, value, dtype):
        return self.elements.from_memory(value, dtype)

    def apply(self, builder, name, dtype, operands):
        return self.elements.apply(name, dtype, operands)

    def cast(self, builder, value, source, result):
        return self.elements.cast(value, source, result)

    def combine(self, builder, kind, dtypes, state, other):
        names = [self.declare(builder, value, dtype) for value, dtype in zip(state, dtypes)]
        builder.append(f"{self.elements.combiner(kind, dtypes)}({', '.join([*names, *other])});")
        return names

    def declare(self, builder, value, dtype):
        """A variable, which compiles only if `value` has exactly the register type."""
        name = f"value{len(builder)}"
        builder.append(f"auto {name} = {value}; expect<{self.elements.register_type(dtype)}>(&{name});")
        return name


class Module:
    """Kernels that map a body over arrays, given by name as (body, input dtypes, output dtypes)."""

    def __init__(self, kernels):
        self.kernels = kernels
        writer = LikeLLVM()
        texts = [_kernel(writer, name, *kernel) for name, kernel in kernels.items()]
        expect = "template <class T> __device__ __forceinline__ void expect(T*) {}"
        self.source = "\n".join([writer.elements.definitions(), expect, *texts])
        self.names = writer.elements.names

    def run(self, device, **operands):
        """The output arrays of each kernel, given its input arrays by its name."""
        with device.current():
            module = device.load(self.source)
            try:
                return {name: self._launch(device, module, name, arrays) for name, arrays in operands.items()}
            finally:
                device.unload(module)

    def _launch(self, device, module, name, arrays):
        _, inputs, outputs = self.kernels[name]
        size = len(arrays[0])
        pointers = tuple(
            Pointer(device.allocate(size * dtype.bytes), f"array{n}", dtype, size, written=n >= len(inputs))
            for n, dtype in enumerate([*inputs, *outputs])
        )
        results = [np.empty(size, dtype.numpy) for dtype in outputs]
        try:
            for pointer, array in zip(pointers, arrays):
                device.upload(
                    pointer.address, np.ascontiguousarray(array, pointer.dtype.numpy), LEGACY_STREAM
                )
            device.launch(
                KernelCall(module, name, (BLOCKS, 1), (THREADS, 1), pointers, (size,)), LEGACY_STREAM
            )
            for pointer, result in zip(pointers[len(inputs) :], results):
                device.download(result, pointer.address, LEGACY_STREAM)
        finally:
            for pointer in pointers:
                device.free(pointer.address)
        return results


def _kernel(writer, name, body, inputs, outputs):
    elements, lines = writer.elements, []
    values = [writer.declare(lines, elements.from_memory(f"array{n}[i]", d), d) for n, d in enumerate(inputs)]
    results = body(writer, lines, values)
    for n, (result, dtype) in enumerate(zip(results, outputs, strict=True), len(inputs)):
        lines.append(f"array{n}[i] = {elements.to_memory(writer.declare(lines, result, dtype), dtype)};")
    arrays = [
        f"{'const ' * (n < len(inputs))}{elements.memory_type(dtype)}* array{n}"
        for n, dtype in enumerate([*inputs, *outputs])
    ]
    return "\n".join(
        [
            f'extern "C" __global__ void {name}({", ".join(arrays)}, long long size) {{',
            f"for (long long i = blockIdx.x * {THREADS} + threadIdx.x; i < size; i += {BLOCKS * THREADS}) {{",
            *lines,
            "}\n}",
        ]
    )
