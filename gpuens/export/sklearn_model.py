"""Models as scikit-learn's own estimators, which then need no gpuens."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from gpuens.estimators.access import is_combined, tree_model
from gpuens.estimators.base import TreeEstimator
from gpuens.export.ranks import with_ranks
from gpuens.model.nodes import Nodes, each_tree
from gpuens_kernels.cpu.links import add_up

_LEFT_BEHIND = "categorical_features", "criterion", "estimator", "init", "monotonic_cst"  # their forms may differ
_SHARED = (
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "n_classes_",
    "oob_score_",
    "oob_prediction_",
    "oob_decision_function_",
    "estimator_weights_",
    "estimator_errors_",
    "train_score_",
    "max_features_",
    "n_estimators_",
)


def to_sklearn(model: Any) -> Any:
    """Return a fitted estimator of scikit-learn that predicts as the model does, or raise and say why there is none.

    It has the same class name, but `BoostedTrees*` becomes `HistGradientBoosting*`. A vote or a stack keeps its members
    of other libraries. A forest that splits between values that float32 cannot tell apart becomes the last step of a
    pipeline, whose first step turns those columns into ranks.
    """
    if is_combined(model):
        return _combined(model)
    schema = tree_model(model, "to_sklearn")._schema
    for index, kind in schema.kinds.items():
        raise ValueError(
            f"Column {schema.label(index)} holds {kind}, which scikit-learn's trees would not read as this model does. "
            "Use to_onnx or to_treelite, or fit on numbers."
        )
    if getattr(model, "_is_real", False):
        raise ValueError("scikit-learn's AdaBoost has no algorithm='SAMME.R'. Use to_onnx or to_treelite.")
    if hasattr(model, "_forest") and (ranked := with_ranks(model)):
        from sklearn.pipeline import Pipeline  # slow to import

        return Pipeline([("ranks", ranked[0]), ("trees", to_sklearn(ranked[1]))])
    twin = _histogram_booster(model) if hasattr(model, "params_") else _namesake(model)
    vars(twin).update(copy.deepcopy({name: vars(model)[name] for name in _SHARED if name in vars(model)}))
    return twin


def _sklearn_class(model: Any) -> Any:
    import sklearn.ensemble  # slow to import
    import sklearn.tree

    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("gpuens."))
    return getattr(sklearn.tree if "DecisionTree" in name else sklearn.ensemble, name)


def _started(twin: Any, model: Any, **changes: Any) -> Any:
    """Fit to a few made-up rows, so that the twin has the private attributes of its own version."""
    n_rows = max([2, *map(len, model._classes)])
    y = np.column_stack(
        [np.resize(labels, n_rows) for labels in model._classes] or [np.ones(n_rows)] * model.n_outputs_
    )
    usual, given = type(twin)().get_params(deep=False), twin.get_params(deep=False)
    twin.set_params(**usual | {name: given[name] for name in ("loss",) if name in given} | changes)
    twin.fit(np.eye(2, model.n_features_in_)[np.arange(n_rows) % 2], y if model.n_outputs_ > 1 else y[:, 0])
    return twin.set_params(**given)


def _namesake(model: Any) -> Any:
    from gpuens.export.sklearn_trees import fitted_tree  # slow to import

    twin, params = _sklearn_class(model)(), model.get_params(deep=False)
    twin.set_params(
        **copy.deepcopy({name: params[name] for name in twin.get_params().keys() & params.keys() - {*_LEFT_BEHIND}})
    )
    if not hasattr(model, "n_estimators"):
        return fitted_tree(twin, copy.deepcopy(model.tree_), model.max_features_, model._classes)
    if hasattr(model, "_boosted"):
        return _classic_booster(twin, model)
    twin.estimator_, twin.estimators_, twin.n_outputs_ = model.estimator_, list(model.estimators_), model.n_outputs_
    if hasattr(model, "_grown_as"):
        twin.estimator = clone(model.estimator_)
    else:
        twin.criterion, twin.is_categorical_, twin._preprocessor = model.criterion, None, None
    if hasattr(model, "_subspaces"):
        twin.estimators_features_ = model.estimators_features_
    if not hasattr(model, "estimator_weights_"):
        twin.n_estimators = len(twin.estimators_)
    return twin


def _classic_booster(twin: Any, model: Any) -> Any:
    """The twin has one learning rate, so rounds of another have it in their leaves."""
    rates, trees = model._boosted.rates, np.array(model.estimators_)
    twin.n_estimators = len(rates)
    if model._classes:
        twin.loss = "exponential" if model._link_name == "half logit" else "log_loss"
    _started(twin, model, n_estimators=1).learning_rate = rate = float(rates.max())
    for own_rate, round_ in zip(rates, trees, strict=True):
        for tree in round_ if own_rate != rate else ():
            tree.tree_.value[:] *= own_rate / rate
    twin.estimators_, twin.init_ = trees, copy.deepcopy(model.init_)
    twin.init = None if model._first_guess is None else clone(model._first_guess, safe=False)
    return twin


def _histogram_booster(model: Any) -> Any:
    import sklearn.ensemble  # slow to import

    additive, task = model._additive(), "Classifier" if is_classifier(model) else "Regressor"
    if model.n_outputs_ > 1:
        raise ValueError(
            "scikit-learn's boosters have one output, and this model has several. Use to_onnx or to_treelite."
        )
    twin = getattr(sklearn.ensemble, f"HistGradientBoosting{task}")(max_iter=model.n_estimators_)
    twin.loss = "poisson" if additive.link == "log" else twin.loss
    _started(twin, model, max_iter=1, early_stopping=False)
    like, start = twin._predictors[0][0], additive.start
    trees = [_predictor(like, nodes, amounts) for nodes, leaves in each_tree(additive) for amounts in leaves.T]
    if len(start) > twin.n_trees_per_iteration_:  # a softmax of two scores is the sigmoid of their difference
        start = np.diff(start)
        for tree in trees[::2]:
            tree.nodes["value"] *= -1
    twin._predictors = np.reshape(np.array(trees), (-1, len(start))).tolist()
    twin._baseline_prediction = start[None].copy()
    return twin


def _predictor(like: Any, nodes: Nodes, amounts: np.ndarray) -> Any:
    tree, is_split = copy.copy(like), nodes.tags >= 0
    shares = np.ceil(nodes.weights / nodes.weights[0] * 2**31) * ~is_split  # tools weigh branches by "count"
    counts = (
        nodes.n_rows if np.array_equal(nodes.n_rows, nodes.weights) else add_up(nodes.rights, shares[:, None])[:, 0]
    )
    tree.nodes = records = np.zeros(len(is_split), like.nodes.dtype)
    records["value"][~is_split], records["is_leaf"], records["count"] = amounts, ~is_split, counts
    records["left"], records["right"] = np.arange(1, len(records) + 1) * is_split, nodes.rights * is_split
    records["feature_idx"], records["missing_go_to_left"] = (nodes.tags >> 1) * is_split, nodes.tags & is_split
    records["num_threshold"], records["depth"] = nodes.thresholds, nodes.depths
    return tree


def _combined(model: Any) -> Any:
    def exported(member: Any) -> Any:
        is_ours = isinstance(member, TreeEstimator) or is_combined(member)
        return to_sklearn(member) if is_ours else copy.deepcopy(member)

    members = {name: exported(member) for name, member in model.named_estimators_.items()}
    twin = _sklearn_class(model)([])
    vars(twin).update(vars(model))
    twin.estimators = [(name, member if isinstance(member, str) else clone(member)) for name, member in members.items()]
    twin.named_estimators_ = type(model.named_estimators_)(**members)
    twin.estimators_ = [member for member in members.values() if not isinstance(member, str)]
    if hasattr(model, "final_estimator_"):
        twin.final_estimator_ = exported(model.final_estimator_)
        twin.final_estimator, twin.cv = clone(twin.final_estimator_), None if twin.cv == "oob" else twin.cv
    return twin
