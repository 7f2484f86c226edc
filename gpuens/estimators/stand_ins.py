"""What scikit-learn's voting and stacking get in place of device arrays, and of members, which they cannot handle."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if

from gpuens.data.arrays import take_rows, to_host


class DeviceRows:
    """A device matrix, which is copied to the host only for whoever takes it as a NumPy array."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape = matrix, matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "DeviceRows":
        return DeviceRows(take_rows(self.matrix, np.arange(len(self))[key]))

    @cached_property
    def _copy(self) -> np.ndarray:
        return to_host(self.matrix)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._copy, dtype, copy=copy)


def _has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.member, method))


class StandIn(BaseEstimator):
    """It passes `DeviceRows` to a member in the form that it takes, and answers on the host."""

    def __init__(self, member: Any) -> None:
        self.member = member

    def fit(self, X: Any, y: Any, **params: Any) -> "StandIn":
        self.member.fit(self._input(X), y, **params)
        return self

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.member)

    def _input(self, X: DeviceRows) -> Any:
        return X.matrix if hasattr(self.member, "_takes_device_arrays") else np.asarray(X)

    def _answer(self, method: str, X: Any) -> Any:
        answer = getattr(self.member, method)(self._input(X))
        return list(map(to_host, answer)) if isinstance(answer, list) else to_host(answer)

    def predict(self, X: Any) -> Any:
        return self._answer("predict", X)

    @_has("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        return self._answer("predict_proba", X)

    @_has("decision_function")
    def decision_function(self, X: Any) -> Any:
        return self._answer("decision_function", X)

    @property
    def classes_(self) -> Any:
        return self.member.classes_

    @property
    def n_features_in_(self) -> int:
        return self.member.n_features_in_

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.member)


class OutOfBag(StandIn):
    """It answers for some of its member's training rows, whatever it is asked about."""

    def __init__(self, member: Any, rows: np.ndarray) -> None:
        self.member, self.rows = member, rows

    def _answer(self, method: str, X: Any) -> Any:
        if method == "decision_function":
            raise ValueError("cv='oob' has no out-of-bag decision_function. Use stack_method='auto'.")
        means = getattr(self.member, self.member._oob_attribute)[self.rows]
        return means.argmax(axis=1) if method == "predict" and means.ndim == 2 else means
