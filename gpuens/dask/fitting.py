"""Run an estimator's own fit on the client, with an X and a back end that stand for the cluster."""

from typing import Any

import dask
from distributed import Client, get_client
from sklearn.base import clone

from gpuens.dask.cluster import Cluster
from gpuens.dask.tables import Partitions
from gpuens.estimators.averaged import Averaging
from gpuens.estimators.boosted_trees import _BoostedTrees
from gpuens.estimators.members import tree_parameters

_OF_QUANTILES = "reg:absoluteerror", "reg:quantileerror"


def fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, client: Client | None = None, **fit_params: Any
) -> Any:
    """Return a fitted copy of a forest, a tree, bagged trees or `BoostedTrees*`: an ordinary estimator.

    X is a Dask array or frame, and stays on the workers. y and the weights may be Dask collections or not; the client
    holds them. `fit_params` are those of the estimator's `fit`, and an X in `eval_set` may be a Dask collection too.
    `client` is by default the current one.
    """
    _refuse_what_needs_one_machine(estimator, fit_params)
    if not dask.is_dask_collection(X):
        raise TypeError(f"X must be a Dask array or frame, not {type(X).__name__}. For this one, call estimator.fit.")
    with Cluster(client or get_client()) as cluster:
        pairs = fit_params.pop("eval_set", None)
        if pairs is not None:
            fit_params["eval_set"] = [_evaluated(cluster, pair) for pair in pairs]
        table = Partitions(cluster, X)
        y, sample_weight, fit_params = cluster.computed((y, sample_weight, fit_params))
        model = clone(estimator).fit(table, y, sample_weight, **fit_params)
    model.device_ = cluster.device
    return model


def _evaluated(cluster: Cluster, pair: Any) -> Any:
    if isinstance(pair, tuple | list) and len(pair) == 2 and dask.is_dask_collection(pair[0]):
        return Partitions(cluster, pair[0]), pair[1]
    return pair


def _refuse_what_needs_one_machine(estimator: Any, fit_params: dict[str, Any]) -> None:
    name = type(estimator).__name__
    if not isinstance(estimator, Averaging | _BoostedTrees):
        raise ValueError(f"gpuens.dask.fit takes forests, trees, bagged trees and BoostedTrees, and not {name}.")
    params = estimator.get_params(deep=False) | fit_params
    objective = params.get("objective")
    refused = {
        "estimator": "estimator" in params and tree_parameters(estimator, None) is None,
        "objective": callable(objective) or objective in _OF_QUANTILES,
        "xgb_model": params.get("xgb_model") is not None,
    } | {option: params.get(option) for option in ("oob_score", "quantiles", "warm_start")}
    for option in filter(refused.get, refused):
        raise ValueError(f"gpuens.dask.fit cannot distribute {option}={params[option]!r}. Fit that on one machine.")
