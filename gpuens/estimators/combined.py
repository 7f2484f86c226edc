"""Voting and stacking: scikit-learn's, with device arrays, saving and `cv="oob"` added.

Importing those takes a while, so `gpuens` imports this module on demand.
"""

import copy
import os
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import sklearn.ensemble
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import Bunch, _safe_indexing, indexable
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gpuens.data.arrays import adopted, array_library, device_of, is_on_gpu, to_host
from gpuens.estimators.base import Classifier, Regressor
from gpuens.estimators.resampled import Resampled
from gpuens.estimators.saving import save
from gpuens.estimators.stand_ins import DeviceRows, OutOfBag, StandIn


def _mapped(members: Iterable[tuple[str, Any]], change: Callable[[Any], Any]) -> list[tuple[str, Any]]:
    return [(name, member if isinstance(member, str) else change(member)) for name, member in members]


def _forwarded(method: str) -> Any:
    """Return scikit-learn's method, where it has one, made to take device arrays."""

    def answer(self: Any, X: Any) -> Any:
        if not is_on_gpu(X):
            return getattr(super(Combined, self), method)(X)
        check_is_fitted(self)
        X, twin = adopted(X), copy.copy(self)
        twin.estimators_ = list(map(StandIn, self.estimators_))
        result = getattr(super(Combined, twin), method)(DeviceRows(X))
        with device_of(X):
            is_numeric = isinstance(result, np.ndarray) and result.dtype.kind in "biuf"
            return array_library(X).asarray(result) if is_numeric else result

    answer.__name__, answer.__doc__ = method, f"Return scikit-learn's `{method}`. Device input gets device output."
    return available_if(lambda self: hasattr(super(Combined, self), method))(answer)


class Combined:
    """It goes before one of scikit-learn's classes."""

    estimators: list[tuple[str, Any]]
    _takes_device_arrays = True
    predict, predict_proba = _forwarded("predict"), _forwarded("predict_proba")
    decision_function, transform = _forwarded("decision_function"), _forwarded("transform")

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit as scikit-learn does. Members of gpuens get X as it is, and others get a device array on the host."""
        y, fit_params = to_host(y), {name: to_host(value) for name, value in fit_params.items()}
        if isinstance(cv := getattr(self, "cv", None), str) and cv == "oob":
            self._fit_out_of_bag(X, y, fit_params)
        elif is_on_gpu(X):
            self._fit_stand_ins({"estimators": _mapped(self.estimators, StandIn)}, X, y, fit_params)
        else:
            super().fit(X, y, **fit_params)  # type: ignore[misc]
        return self

    def _fit_stand_ins(
        self, changes: dict[str, Any], X: Any, y: Any, fit_params: dict[str, Any], rows: Any = None
    ) -> None:
        """Fit a twin that has these parameters, on some rows or all, and take over its fit."""
        twin, X = copy.copy(self), DeviceRows(adopted(X)) if is_on_gpu(X) else X
        if rows is not None:
            X, y = _safe_indexing(indexable(X)[0], rows), y[rows]
            fit_params = {
                key: np.asarray(value)[rows] if np.ndim(value) else value for key, value in fit_params.items()
            }
        vars(twin).update(changes)
        super(Combined, twin).fit(X, y, **fit_params)  # type: ignore[misc]
        vars(self).update({name: value for name, value in vars(twin).items() if name not in changes})
        self._adopt(_mapped(twin.named_estimators_.items(), lambda stand_in: stand_in.member))

    def _adopt(self, members: list[tuple[str, Any]]) -> None:
        self.named_estimators_ = Bunch(**dict(members))
        self.estimators_ = [member for _, member in members if not isinstance(member, str)]
        vars(self).pop("feature_names_in_", None)
        if hasattr(self.estimators_[0], "feature_names_in_"):
            self.feature_names_in_ = self.estimators_[0].feature_names_in_

    def _fit_out_of_bag(self, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        """Fit each member once. The final estimator leaves out the rows that all trees of some member drew."""
        for name, member in self.estimators:
            if not isinstance(member, str) and not (isinstance(member, Resampled) and member.bootstrap):
                raise ValueError(
                    f"cv='oob' needs out-of-bag predictions, and member {name!r}, a {type(member).__name__}, has none. "
                    "Use gpuens's forests or bagging with bootstrap=True, or a number of folds."
                )
        y = column_or_1d(y, warn=True)
        codes = np.unique(y, return_inverse=True)[1] if is_classifier(self) else y
        routes = process_routing(self, "fit", **fit_params) if get_config()["enable_metadata_routing"] else None
        members = _mapped(self.estimators, lambda member: clone(member).set_params(oob_score=True))
        kept = [(name, member) for name, member in members if not isinstance(member, str)]
        for name, member in kept:
            member.fit(X, codes, **routes[name]["fit"] if routes else fit_params)
        means = [getattr(member, member._oob_attribute) for _, member in kept]
        rows = np.flatnonzero(~np.isnan(np.column_stack([np.zeros(len(y)), *means])).any(axis=1))
        if not len(rows) or (is_classifier(self) and len(np.unique(codes[rows])) <= codes.max()):
            raise ValueError("cv='oob' left a class, or all rows, with no out-of-bag prediction. Use more trees.")
        changes = {"estimators": _mapped(members, lambda member: OutOfBag(member, rows)), "cv": "prefit"}
        self._fit_stand_ins(changes, X, y, fit_params, rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted ensemble to one file, for `gpuens.load`, if all its estimators are gpuens's."""
        check_is_fitted(self)
        save(self, path)


class VotingClassifier(Combined, Classifier, sklearn.ensemble.VotingClassifier):
    """A hard or soft vote, which may be weighted. The parameters are those of scikit-learn's class."""


class VotingRegressor(Combined, Regressor, sklearn.ensemble.VotingRegressor):
    """A mean, which may be weighted. The parameters are those of scikit-learn's class."""


class StackingClassifier(Combined, Classifier, sklearn.ensemble.StackingClassifier):
    """A classifier of members' predictions. The parameters are scikit-learn's, and `cv` may also be "oob"."""


class StackingRegressor(Combined, Regressor, sklearn.ensemble.StackingRegressor):
    """A regressor of members' predictions. The parameters are scikit-learn's, and `cv` may also be "oob"."""
