"""Fitted models in the forms of other libraries. An export predicts as the model does, or is refused."""

from gpuens.export.encoder import Encoder, to_encoder
from gpuens.export.onnx_columns import onnx_inputs
from gpuens.export.onnx_model import to_onnx
from gpuens.export.sklearn_model import to_sklearn
from gpuens.export.treelite_model import to_treelite

__all__ = ["Encoder", "onnx_inputs", "to_encoder", "to_onnx", "to_sklearn", "to_treelite"]
