"""Runs an `hlir.foreign` of ONNX's in a session of ONNX Runtime. Equal ops share one."""

from __future__ import annotations

import ctypes
import os
import secrets
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.base.onnx_calls import complaint, has_seed, model_of, random_nodes
from cinn_xdsl.base.weights import LARGE, content_key
from cinn_xdsl.runtime import threads
from cinn_xdsl.runtime.foreign import ForeignCall, ort_values
from cinn_xdsl.runtime.hosting import Action, Symbols, on_host

_ONLY_FATAL = 4
# The attribute is a float, which holds no more bits.
_SEED_BITS = 24

_SHARED: WeakValueDictionary[Hashable, _Session] = WeakValueDictionary()
_ALL: WeakSet[_Session] = WeakSet()


def prepare(call: ForeignCall) -> Action:
    try:
        with forks.undisturbed():
            session = _session_for(call)
    except CinnError:
        raise
    except Exception as error:
        # The exceptions of ONNX Runtime and of protobuf have no common base.
        message = f"ONNX Runtime cannot make this call of {call.name}: {complaint(error)}"
        raise CinnValueError(message, place=call.place) from None
    name, place = call.name, call.place
    fed = [position for position in range(len(call.operands)) if position not in call.constants]

    def run(operands: list[Any], symbols: Symbols) -> Sequence[Any]:
        arrays = [on_host(operands[position]) for position in fed]
        try:
            with forks.undisturbed():
                return session.run(arrays)
        except MemoryError:
            raise
        except Exception as error:
            raise CinnValueError(f"{name} failed in ONNX Runtime: {complaint(error)}", place=place) from None

    return run


def _session_for(call: ForeignCall) -> _Session:
    types = [(p.dtype, *(extent.const for extent in p.shape)) for p in (*call.operands, *call.results)]
    constants = [(at, content_key(call.operands[at].dtype, array)) for at, array in call.constants.items()]
    if (session := _SHARED.get(key := (call.call, tuple(types), tuple(constants)))) is None:
        session = _Session(model := _typed_model(call), call.constants)
        # A random op has a state of its own.
        if not random_nodes(model):
            _SHARED[key] = session
    return session


def _typed_model(call: ForeignCall) -> ModelProto:
    model = model_of(call.call)
    graph, counts = model.graph, (len(call.operands), len(call.results))
    if (found := (len(graph.input), len(graph.output))) != counts:
        raise ValueError(f"the numbers of its inputs and outputs are {found}, but the op's are {counts}")
    graph.name = "node"
    for info, parameter in zip([*graph.input, *graph.output], [*call.operands, *call.results]):
        if not parameter.is_opaque:
            info.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(parameter.dtype.numpy)
    for info, operand in zip(graph.input, call.operands):
        if not operand.is_opaque:
            code, shape = info.type.tensor_type.elem_type, [extent.const for extent in operand.shape]
            info.type.CopyFrom(helper.make_tensor_type_proto(code, shape))
    return model


class _Session:
    """It is opened again when the number of threads changes, and in a forked child."""

    def __init__(self, model: ModelProto, constants: Mapping[int, NDArray[Any]]) -> None:
        graph = model.graph
        self._model = model
        self._weights: dict[str, NDArray[Any]] = {}
        for position in sorted(constants, reverse=True):
            graph.initializer.append(self._initializer(graph.input.pop(position).name, constants[position]))
        self._inputs = [(info.name, ort_values.rare_code(info.type)) for info in graph.input]
        self._outputs = [info.name for info in graph.output]
        self._has_rare_output = any(ort_values.rare_code(info.type) for info in graph.output)
        self._lock = forks.renewed(threading.Lock())
        self._opened: tuple[int, Any] = 0, None
        threads.configure_pool()
        self._current()
        _ALL.add(self)

    def run(self, arrays: Sequence[Any]) -> Sequence[Any]:
        session = self._current()
        feed = {n: ort_values.wrap(a, code) if code else a for (n, code), a in zip(self._inputs, arrays)}
        if not self._has_rare_output:
            results: Sequence[Any] = session.run(self._outputs, feed)
            return results
        wrapped = {name: feed[name] if code else ort_values.wrap(feed[name]) for name, code in self._inputs}
        return [*map(ort_values.unwrap, session.run_with_ort_values(self._outputs, wrapped))]

    def abandon(self) -> None:
        """Closing the session would wait for threads that a forked child does not have."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._opened[1]))
        self._opened = 0, None

    def _initializer(self, name: str, array: NDArray[Any]) -> TensorProto:
        """A weight stays out of the model, whose bytes the session would keep."""
        if array.size <= LARGE:
            return numpy_helper.from_array(array, name)
        self._weights[name] = array
        tensor = TensorProto(
            name=name, data_type=helper.np_dtype_to_tensor_dtype(array.dtype), dims=array.shape
        )
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="memory")
        return tensor

    def _current(self) -> Any:
        count = threads.get_num_threads()
        if (opened := self._opened)[0] != count:
            with self._lock:
                if (opened := self._opened)[0] != count:
                    opened = self._opened = count, self._open(count)
        return opened[1]

    def _open(self, count: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = count, _ONLY_FATAL
        # Its threads would spin on the cores that the next kernel needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Each session's arena would keep the most memory that its op has ever used.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        weights = [*map(ort_values.wrap, self._weights.values())]
        if weights:
            options.add_external_initializers(list(self._weights), weights)
        data = _seeded(self._model).SerializeToString()
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=False)


def _seeded(model: ModelProto) -> ModelProto:
    """ONNX Runtime seeds a node by its position, so different sessions would draw the same numbers."""
    if all(map(has_seed, random_nodes(model))):
        return model
    seeded = ModelProto()
    seeded.CopyFrom(model)
    for node in random_nodes(seeded):
        if not has_seed(node):
            seed = secrets.randbits(_SEED_BITS)
            node.attribute.append(
                helper.make_attribute("seed", seed if node.op_type == "Dropout" else float(seed))
            )
    return seeded


def _after_fork() -> None:
    for session in _ALL:
        session.abandon()


os.register_at_fork(after_in_child=_after_fork)
