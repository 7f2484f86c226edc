"""Write an ONNX graph as a run of calls."""

from typing import Any

import numpy as np

import gpuens

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10
_ML_OPERATORS = "LabelEncoder", "TreeEnsemble"


class Graph:
    """A tensor is its name. Any other operand becomes a constant, and so does an attribute that is an array."""

    def __init__(self) -> None:
        import onnx

        self._onnx, self._names = onnx, set[str]()
        self.model = onnx.helper.make_model(
            onnx.GraphProto(name="gpuens"),
            opset_imports=[onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="gpuens",
            producer_version=gpuens.__version__,
        )

    def _unique(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _fresh(self, stem: str) -> str:
        return self._unique(f"{stem} {len(self._names)}")

    def _type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def input(self, name: str, dtype: Any, width: int) -> str:
        described = self._onnx.helper.make_tensor_value_info(self._unique(name), self._type(dtype), ["rows", width])
        self.model.graph.input.append(described)
        return described.name

    def output(self, name: str, tensor: str, dtype: Any, *widths: int) -> None:
        """The name gets underscores if a column has it."""
        described = self._onnx.helper.make_tensor_value_info(self._unique(name), self._type(dtype), ["rows", *widths])
        self.model.graph.output.append(described)
        self.model.graph.node.append(self._onnx.helper.make_node("Identity", [tensor], [described.name]))

    def _tensor(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        self.model.graph.initializer.append(
            self._onnx.numpy_helper.from_array(np.asarray(operand), self._fresh("table"))
        )
        return self.model.graph.initializer[-1].name

    def several(self, n_results: int, operator: str, *operands: Any, name: str = "", **attributes: Any) -> list[str]:
        node = self.model.graph.node.add(op_type=operator, name=self._fresh(name or operator))
        node.domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        node.input.extend(map(self._tensor, operands))
        node.output.extend(self._fresh(operator) for _ in range(n_results))
        for key, value in attributes.items():
            if isinstance(value, list):  # of ints. The helper would look at the type of each.
                node.attribute.add(name=key, type=self._onnx.AttributeProto.INTS).ints.extend(value)
            else:
                value = self._onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(self._onnx.helper.make_attribute(key, value))
        return list(node.output)

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]

    def cast(self, tensor: str, dtype: Any) -> str:
        return self("Cast", tensor, to=self._type(dtype))

    def columns(self, tensor: str, begin: int, end: int) -> str:
        return self("Slice", tensor, [begin], [end], [1])

    def look_up(self, tensor: str, keys: np.ndarray) -> str:
        """Return each value's position among the keys, or their number."""
        positions, default = np.arange(len(keys)), np.array([len(keys)])
        return self("LabelEncoder", tensor, keys_tensor=keys, values_tensor=positions, default_tensor=default)
