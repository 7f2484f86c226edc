"""Each family of estimators, and its peers at the same settings and threads."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import joblib
import sklearn.ensemble
import sklearn.tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import gpuens
from bench.boosting import second_order
from bench.tables import estimator_name

Rivals = tuple[Any, dict[str, Any]]  # ours, and the peers by name
_ALL = "small", "large", "regression", "wide", "classes"
_SHORT = "small", "regression"  # the others would take scikit-learn minutes


class Family(NamedTuple):
    make: Callable[[int, int], Rivals]  # of the classes and the members
    targets: tuple[float, float, float]  # for a fit, a batch and one row
    tables: tuple[str, ...]  # as NumPy arrays
    other_ways: tuple[str, ...] = ("small",)


def _like_sklearn(family: str, n_classes: int, n_members: int) -> Rivals:
    name = estimator_name(family, n_classes)
    peer = getattr(sklearn.ensemble, name)(n_estimators=n_members)
    peers = {"scikit-learn": peer}
    if "n_jobs" in peer.get_params():
        peers["scikit-learn, all cores"] = type(peer)(n_estimators=n_members, n_jobs=-1)
    return getattr(gpuens, name)(n_estimators=n_members), peers


def _forest(family: str, n_classes: int, n_members: int) -> Rivals:
    import sklearnex.ensemble

    name = estimator_name(family, n_classes)
    libraries = {"intelex": sklearnex.ensemble, "scikit-learn": sklearn.ensemble}
    peers = {peer: getattr(library, name)(n_members, n_jobs=joblib.cpu_count()) for peer, library in libraries.items()}
    return getattr(gpuens, name)(n_members), peers


def _tree(n_classes: int, n_members: int) -> Rivals:
    name = estimator_name("DecisionTree", n_classes)
    return getattr(gpuens, name)(), {"scikit-learn": getattr(sklearn.tree, name)()}


def _booster(depth: int, leaves: int, n_classes: int, n_members: int) -> Rivals:
    peers = second_order(n_classes, n_members, depth, leaves)
    return peers.pop("gpuens"), {name: peers[name] for name in ("XGBoost", "LightGBM")}


def _combined(family: str, n_classes: int, n_members: int) -> Rivals:
    def combine(library: Any) -> Any:
        members = [
            (kind, getattr(library, estimator_name(kind, n_classes))(n_members, n_jobs=-1))
            for kind in ("RandomForest", "ExtraTrees")
        ]
        return getattr(library, estimator_name(family, n_classes))(members)

    return combine(gpuens), {"scikit-learn": combine(sklearn.ensemble)}


def with_text(peer: Any, frame: Any) -> Any:
    """Return a pipeline that numbers the frame's text for a peer."""
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    text = list(frame.select_dtypes(exclude="number"))
    return make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), peer)


FAMILIES = {
    "RandomForest": Family(partial(_forest, "RandomForest"), (5, 2, 2), _ALL, ("small", "large")),
    "ExtraTrees": Family(partial(_forest, "ExtraTrees"), (5, 2, 2), _ALL, ()),
    "BoostedTrees, depth 6": Family(partial(_booster, 6, 0), (2.5, 2, 2), _ALL, ("small", "large")),
    "BoostedTrees, 63 leaves": Family(partial(_booster, 0, 63), (2.5, 2, 2), _ALL, ()),
    "DecisionTree": Family(_tree, (1, 1, 1), _ALL),
    **{name: Family(partial(_like_sklearn, name), (1, 1, 1), _SHORT) for name in ("Bagging", "AdaBoost")},
    "GradientBoosting": Family(partial(_like_sklearn, "GradientBoosting"), (1, 2, 1), _SHORT),
    **{name: Family(partial(_combined, name), (1, 1, 1), ("small",), ()) for name in ("Voting", "Stacking")},
}
