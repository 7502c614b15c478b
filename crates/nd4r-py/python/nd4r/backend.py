"""ONNX's standard backend interface. The module itself can be given to `onnx.backend.test.BackendTest`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

import nd4r

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, program: nd4r.Program) -> None:
        """Wraps a program."""
        self.program = program
        self._names = [port.name for port in program.outputs]
        self._results = base.namedtupledict("Outputs", self._names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs in order, by name, or as one array. The outputs go by position and by name."""
        named = _by_name([port.name for port in self.program.inputs], inputs)
        outputs = self.program.run(named, timeout=kwargs.get("timeout"))
        return self._results(*(outputs[name] for name in self._names))


class Backend(base.Backend):
    """Of the keyword arguments, it reads `threads` and `memory_limit`, as `nd4r.load` does."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Only the CPU is."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether nd4r has all that the model uses. A malformed model is an error."""
        try:
            cls.prepare(model, device, **kwargs)
        except NotImplementedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Compiles the model."""
        if not cls.supports_device(device):
            raise NotImplementedError(f"nd4r.backend runs on the CPU, not on {device!r}")
        options = {name: kwargs.get(name) for name in ("threads", "memory_limit")}
        return BackendRep(nd4r.load(model.SerializeToString(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,  # noqa: ARG003
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else at the newest version that the onnx package knows."""
        named = _by_name([name for name in node.input if name], inputs)
        graph = helper.make_graph(
            [node],
            "node",
            [helper.make_value_info(name, _type_of(value)) for name, value in named.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        newest = (
            onnx.defs.onnx_ml_opset_version if node.domain == "ai.onnx.ml" else onnx.defs.onnx_opset_version
        )
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", newest()))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), named, device, **kwargs)


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) > len(names):
        raise ValueError(f"found {len(values)} inputs, but the model has only {list(names)}")
    return dict(zip(names, values, strict=False))


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        element = np.asarray(value[0]).dtype if value else np.dtype(np.float32)
        return helper.make_sequence_type_proto(_tensor_type(element, None))
    array = np.asarray(value)
    return _tensor_type(array.dtype, array.shape)


def _tensor_type(dtype: np.dtype[Any], shape: Sequence[int] | None) -> onnx.TypeProto:
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(native), shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
