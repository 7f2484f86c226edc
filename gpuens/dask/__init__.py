"""Fit and predict on a Dask cluster. The model is the one that a single machine would fit. It needs `gpuens[dask]`."""

from gpuens.dask.fitting import fit
from gpuens.dask.prediction import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
