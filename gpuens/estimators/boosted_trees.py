"""Second-order boosting, with XGBoost's parameters."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from gpuens.data.arrays import is_on_gpu, to_host
from gpuens.data.notices import warn
from gpuens.data.tables import RawTable
from gpuens.data.targets import Targets, with_classes
from gpuens.estimators.base import Classifier, check_more_members
from gpuens.estimators.boosting import Boosting, BoostingClassifier, BoostingRegressor, Data, Measure
from gpuens.estimators.boosting_parameters import (
    CLASS_OBJECTIVES,
    REGRESSION_OBJECTIVES,
    SECOND_ORDER,
    objective_parameter,
)
from gpuens.estimators.categories import summarised_again, with_summaries
from gpuens.estimators.defaults import AUTO, SCALAR, VECTOR, Size, choose, is_auto
from gpuens.estimators.parameters import check_parameters, class_weight_parameter, documented
from gpuens.estimators.saving import load
from gpuens.estimators.selectors import interaction_groups, spelt_directions
from gpuens.training.boosting import ROUNDS_AHEAD, Fit, Patience, user_derivatives
from gpuens.training.metrics import Known, Metric, default_metric, make_metric, squeezed
from gpuens.training.monitoring import counting_rounds
from gpuens.training.objectives import Objective, best_start, check_range, to_scores
from gpuens_kernels import boosting
from gpuens_kernels.boosting import Shape
from gpuens_kernels.interface import MAX_ROWS
from gpuens_kernels.rules.codes import N_BINS

_POISSON_STEP = 0.7
_MOST_SYMMETRIC_DEPTH = 16


@dataclass(eq=False, repr=False, kw_only=True)
class _BoostedTrees(Boosting):
    objective: str | Callable[..., Any] | None = None
    n_estimators: Any = AUTO
    learning_rate: Any = AUTO
    max_depth: int | str | None = AUTO
    max_leaves: int | None = 0
    grow_policy: str = AUTO
    multi_strategy: str = AUTO
    min_child_weight: float | str = AUTO
    gamma: float = 0.0
    reg_lambda: float | str = AUTO
    reg_alpha: float = 0.0
    significance: float | str = AUTO
    random_strength: float | str = AUTO
    target_statistics: bool = True
    max_combinations: int = 8
    max_delta_step: float | None = None
    colsample_bytree: float = 1.0
    colsample_bylevel: float | str = AUTO
    colsample_bynode: float = 1.0
    max_bin: int = 256
    tree_method: str = "hist"
    monotone_constraints: Any = None
    interaction_constraints: Any = None
    base_score: float | None = None
    eval_metric: Any = None
    early_stopping_rounds: int | None = None
    callbacks: Sequence[Callable[..., Any]] | None = None
    importance_type: str = "gain"
    random_state: int | np.random.RandomState | None = 0

    _saved: ClassVar[tuple[str, ...]] = (
        "_link_name",
        "_earlier_rounds",
        "params_",
        "evals_result_",
        "best_iteration_",
        "best_score_",
    )
    _takes_several_outputs: ClassVar[bool] = True
    _without_code: ClassVar[dict[str, Any]] = {"objective": None, "eval_metric": None, "callbacks": None}
    _attributes: ClassVar[dict[str, str]] = {
        "feature_importances_": "Each column's share of importance_type.",
        "params_": "The value that the last fit used for each parameter that can be 'auto'.",
        "evals_result_": "For 'validation_0' and so on, each metric after each round that the last fit grew.",
        "best_iteration_": "The model's last round, counted from 0. With early stopping it is the best one.",
        "best_score_": "The last metric on the last evaluation set at that round, or None.",
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        xgb_model: Any = None,
        verbose: bool | int | None = None,
    ) -> Self:
        """Boost. If this fails or is interrupted, the estimator stays as it was.

        X, y and sample_weight are as for a forest. base_margin gives each row's scores to start from. eval_set lists
        (X, y) pairs that are measured after each round. xgb_model is a fitted estimator of this class, or the path of
        a saved one, to which n_estimators rounds are added. verbose overrides the parameter.
        """
        evaluated = _evaluation_sets(eval_set, sample_weight_eval_set, base_margin_eval_set, base_margin is not None)
        return self._fit_atomically(X, y, sample_weight, base_margin, evaluated, xgb_model, verbose)

    def _train(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        base_margin: Any = None,
        evaluated: Any = (),
        xgb_model: Any = None,
        verbose: Any = None,
    ) -> None:
        earlier = self._earlier_to_continue() if xgb_model is None else self._given_model(xgb_model)
        holds_out = self.early_stopping_rounds is not None and not evaluated
        fit = self._start(X, y, sample_weight, base_margin, earlier, holds_out)
        for index, arguments in enumerate(evaluated):
            self._watch_raw(fit, f"validation_{index}", *arguments)
        n_rounds = int(self.params_["n_estimators"]) + (0 if xgb_model is None else fit.earlier.n_rounds)
        if earlier is not None and xgb_model is None:
            n_rounds = earlier.n_estimators_ if is_auto(self.n_estimators) else n_rounds
            check_more_members(n_rounds, earlier.n_estimators_)
        shown = bool(self.verbose if verbose is None else verbose)
        patience = Patience(self.early_stopping_rounds, self._rises())
        ahead = 1 if self.callbacks else ROUNDS_AHEAD if self.early_stopping_rounds else n_rounds
        with counting_rounds(n_rounds - fit.earlier.n_rounds, fit.backend.name, shown) as show:
            for index in fit.rounds(n_rounds, ahead):
                history = [*fit.watched.values()][-1].history if fit.watched else {}
                show({name: values[-1] for name, values in history.items()})
                stops = [callback(index, self._so_far(fit)) for callback in self.callbacks or ()]
                if (history and patience.is_spent([*history.values()][-1])) or any(stops):
                    break
        self._finish(fit, patience.best + 1 if self.early_stopping_rounds else None)

    def _given_model(self, model: Any) -> Any:
        model = load(model) if isinstance(model, str | os.PathLike) else model
        if not isinstance(model, _BoostedTrees) or isinstance(model, Classifier) != isinstance(self, Classifier):
            raise ValueError(f"xgb_model must be a fitted {type(self).__name__} or the path of one. Got {model!r}.")
        check_is_fitted(model)
        return model

    def _begin(self, X: Any, y: Any, sample_weight: Any) -> Fit:
        return self._start(X, y, sample_weight, None, None, holds_out=False)

    def _watch_raw(self, fit: Fit, name: str, X: Any, y: Any, sample_weight: Any, margins: Any = None) -> None:
        X, targets = self._read_other(X, y, sample_weight)
        if targets.values.shape[1] != (n_outputs := len(self._classes) or fit.earlier.n_outputs):
            raise ValueError(f"y of {name} has {targets.values.shape[1]} outputs; the training y has {n_outputs}.")
        self._watch(fit, name, Data(X, targets, _checked_margins(margins, (X.shape[0], fit.earlier.n_outputs))))

    def _start(self, X: Any, y: Any, sample_weight: Any, margins: Any, earlier: Any, holds_out: bool) -> Fit:
        check_parameters(self)
        if self.max_bin > N_BINS + 1:
            warn(f"max_bin={self.max_bin} acts as {N_BINS + 1}, the most that gpuens has.")
        seed = self._seed(earlier)
        (X, targets, _), validation = self._read(X, y, sample_weight, earlier, seed, holds_out)
        objective, is_custom = self._objective(), callable(self.objective)
        self._metrics()  # refuses an unsuitable one before any work
        n_outputs = objective.count_outputs(targets)
        margins = _checked_margins(margins, (X.shape[0], n_outputs))
        if earlier is None:
            self._schema, X = with_summaries(self, X, targets, seed)
            n_open = X.shape[1]
        else:
            X, n_open = summarised_again(self._schema, X, targets, seed)
        data = Data(X, self._reweighted(targets), margins)
        self._choose(data, objective, earlier)
        start = np.zeros(n_outputs) if margins is not None or is_custom else best_start(objective, data.targets)
        if self.base_score is not None:
            check_range(objective, "base_score", np.array([self.base_score]))
            start = to_scores(objective.link, np.full((1, n_outputs), float(self.base_score)))[0]
        is_vector = self.params_["multi_strategy"] == VECTOR
        model = self._empty_model(X, start, seed, is_vector) if earlier is None else earlier._boosted
        loss = Objective(boosting.GIVEN) if is_custom else objective
        fit = self._start_fit(data, model, loss, min(int(self.max_bin), N_BINS), n_open)
        if callable(self.objective):
            fit.derive = user_derivatives(self.objective, data.targets.values, is_on_gpu(X))
        if validation:
            self._watch(fit, "validation_0", Data(X, validation.targets, margins))
        return fit

    def _choose(self, data: Data, objective: Objective, earlier: Any) -> None:
        """Set `params_`, and refuse values that cannot go together."""
        targets, n_outputs = data.targets, objective.count_outputs(data.targets)
        n_classes = n_outputs if objective.loss == boosting.SOFTMAX else 2 * (objective.loss == boosting.LOGISTIC)
        size = Size(len(targets.values), data.X.shape[1], n_classes, n_outputs, targets.row_weight)
        self.params_ = choose(self, size, {} if earlier is None else earlier.params_)
        strategy = self.params_["multi_strategy"]
        if earlier is not None and n_outputs > 1 and strategy != (kept := earlier.params_["multi_strategy"]):
            raise ValueError(f"A fit can continue a model only with its multi_strategy, {kept!r}.")
        if spelt_directions(self.monotone_constraints, self._schema).any():
            if objective.loss == boosting.SOFTMAX:
                raise ValueError(
                    "monotone_constraints cannot hold for more than two classes, or any softmax: its shares sum to 1."
                )
            if strategy == VECTOR and n_outputs > 1:
                raise ValueError(f"monotone_constraints needs multi_strategy={SCALAR!r}.")

    def _setting(self, name: str) -> Any:
        return self.params_[name]

    def _reweighted(self, targets: Targets) -> Targets:
        return targets

    def _depth(self) -> int:
        depth = min(int(self.params_["max_depth"] or MAX_ROWS), MAX_ROWS)
        if self.params_["grow_policy"] != "symmetric":
            return depth
        if (depth := min(depth, int(self.max_leaves or MAX_ROWS).bit_length() - 1)) > _MOST_SYMMETRIC_DEPTH:
            raise ValueError(f"grow_policy='symmetric' needs a max_depth from 1 to {_MOST_SYMMETRIC_DEPTH}.")
        return depth

    def _shape(self, targets: Targets, n_varying: int, weight_unit: float) -> Shape:
        chosen, counts, n_rows = self.params_, [n_varying], len(targets.values)
        for share in self.colsample_bytree, chosen["colsample_bylevel"], self.colsample_bynode:
            counts.append(max(int(share * counts[-1]), 1))
        groups = interaction_groups(self.interaction_constraints, self._schema)
        return Shape(
            rate=float(chosen["learning_rate"]),
            max_depth=self._depth(),
            max_splits=0 if chosen["grow_policy"] == "symmetric" else min(int(self.max_leaves or 1), n_rows + 1) - 1,
            by_gain=chosen["grow_policy"] == "lossguide",
            symmetric=chosen["grow_policy"] == "symmetric",
            vector=chosen["multi_strategy"] == VECTOR,
            min_split=2,
            min_leaf=1,
            min_weight=float(chosen["min_child_weight"]) / weight_unit,
            min_weight_fraction=0.0,
            l1=float(self.reg_alpha) / weight_unit,
            l2=float(chosen["reg_lambda"]) / weight_unit,
            max_step=float(self._max_step() or math.inf),
            min_gain=float(self.gamma) / weight_unit,
            significance=float(chosen["significance"]) / targets.mean_count,
            jitter=float(chosen["random_strength"]),
            price=0.0,
            tree_features=counts[1],
            level_features=counts[2],
            node_features=counts[3],
            directions=spelt_directions(self.monotone_constraints, self._schema),
            n_group_words=groups.shape[1],
            groups=groups.ravel(),
        )

    def _max_step(self) -> float:
        return (
            _POISSON_STEP * (self.objective == "count:poisson") if self.max_delta_step is None else self.max_delta_step
        )

    def _metrics(self) -> list[Metric]:
        objective, given = self._objective(), self.eval_metric
        listed = given if isinstance(given, list | tuple) else [given or default_metric(objective)]
        return [make_metric(metric, objective) for metric in listed]

    def _rises(self) -> bool:
        return self._metrics()[-1].rises

    def _measure(self, targets: Targets) -> Measure:
        metrics, known = self._metrics(), Known(targets.values, targets.weights, self.n_jobs)

        def measure(scores: Any) -> dict[str, float]:
            predictions = self._linked(scores)
            return {metric.name: metric.function(known, predictions) for metric in metrics}

        return measure

    def _finish(self, fit: Fit, n_added: int | None = None) -> None:
        super()._finish(fit, n_added)
        self.evals_result_ = {name: watched.history for name, watched in fit.watched.items()}
        self.best_iteration_, self._earlier_rounds = self.n_estimators_ - 1, fit.earlier.n_rounds
        figures = [values for history in self.evals_result_.values() for values in history.values()]
        self.best_score_ = figures[-1][self.best_iteration_ - fit.earlier.n_rounds] if figures else None

    def _margins(self, X: Any, given: Any) -> Any:
        return _checked_margins(given, (-1, self._boosted.n_outputs))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of `importance_type`. The two columns of a combination share its splits."""
        check_is_fitted(self)
        columns, gains, covers, _ = self._boosted.split_figures()
        amounts = {"gain": gains, "cover": covers, "weight": None}[self.importance_type.removeprefix("total_")]
        schema = self._schema
        totals, counts = (schema.by_column(np.bincount(columns, terms, schema.width)) for terms in (amounts, None))
        if self.importance_type in ("gain", "cover"):
            totals /= np.where(counts, counts, 1)
        return totals / (totals.sum() or 1)

    def apply(self, X: Any) -> Any:
        """Return the [n_rows, n_trees] leaves that the rows reach, numbered in pre-order."""
        return self._leaves(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = not tags.classifier_tags
        return tags


def _checked_margins(margins: Any, shape: tuple[int, int]) -> np.ndarray | None:
    """`shape` may have −1 rows for any number."""
    if margins is None:
        return None
    margins = check_array(to_host(margins), input_name="base_margin", ensure_2d=False, dtype=np.float64)
    columns = margins[:, None] if margins.ndim == 1 else margins
    if columns.shape[1] != shape[1] or shape[0] not in (-1, len(columns)):
        raise ValueError(f"base_margin has shape {margins.shape}; expected {shape[1]} scores for each row of X.")
    return columns


def _evaluation_sets(pairs: Any, weights: Any, margins: Any, needs_margins: bool) -> list[tuple[Any, ...]]:
    """Return each set's X, y, weights and margins."""
    pairs = list(pairs or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("eval_set must be a list of (X, y) pairs.")
    if pairs and needs_margins and margins is None:
        raise ValueError("With base_margin, eval_set needs base_margin_eval_set too.")
    others = [[None] * len(pairs) if given is None else given for given in (weights, margins)]
    if any(len(given) != len(pairs) for given in others):
        raise ValueError("sample_weight_eval_set and base_margin_eval_set need an entry for each pair of eval_set.")
    return [(*pair, *rest) for pair, *rest in zip(pairs, *others, strict=True)]


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesClassifier(_BoostedTrees, BoostingClassifier):
    """Second-order gradient boosting for classification. Several outputs must share two labels."""

    class_weight: dict[Any, float] | str | None = None
    scale_pos_weight: float = 1.0

    _parameters: ClassVar = SECOND_ORDER | {
        "objective": objective_parameter(CLASS_OBJECTIVES, "None takes the log loss that suits the classes."),
        "class_weight": class_weight_parameter("balanced"),
    }

    def _targets(self, table: RawTable, y: Any, sample_weight: Any) -> Targets:
        targets = super()._targets(table, y, sample_weight)
        if targets.classes[1:]:  # a label may be absent from one output
            return with_classes(targets, [np.unique(np.concatenate(targets.classes))] * len(targets.classes))
        return targets

    def _describe(self, classes: list[np.ndarray], n_outputs: int, device: str) -> None:
        super()._describe(classes, n_outputs, device)
        self.classes_, self.n_classes_ = classes[0], len(classes[0])

    def _objective(self) -> Objective:
        most = max(map(len, self._classes))
        is_softmax = most > 2 or (isinstance(self.objective, str) and self.objective.startswith("multi:"))
        if is_softmax and self._classes[1:]:
            raise ValueError(f"Several outputs need binary:logistic, and the same two labels in all; y has {most}.")
        return Objective(boosting.SOFTMAX if is_softmax else boosting.LOGISTIC)

    def _reweighted(self, targets: Targets) -> Targets:
        if self.scale_pos_weight == 1:
            return targets
        if targets.n_classes != (2,):
            raise ValueError("scale_pos_weight needs one output of two classes. Use class_weight.")
        factors = np.array([1.0, self.scale_pos_weight])[targets.values[:, 0]]
        return targets._replace(weights=factors if targets.weights is None else factors * targets.weights)

    def decision_function(self, X: Any, *, base_margin: Any = None, iteration_range: Any = None) -> Any:
        """Return the scores, from base_margin if it is given, and of the rounds in range(*iteration_range)."""
        return self._final(X, squeezed, base_margin, iteration_range)

    def predict_proba(self, X: Any, *, base_margin: Any = None, iteration_range: Any = None) -> Any:
        """Return each class's probability or, for several outputs, that of each one's second class."""
        return self._final(X, self._probabilities, base_margin, iteration_range)

    def predict(
        self, X: Any, *, output_margin: bool = False, base_margin: Any = None, iteration_range: Any = None
    ) -> Any:
        """Return each row's likeliest class, or with output_margin its scores. Device input gets device output."""
        return self._final(X, squeezed if output_margin else self._labels, base_margin, iteration_range)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesRegressor(_BoostedTrees, BoostingRegressor):
    """Second-order gradient boosting for regression."""

    quantile_alpha: float = 0.5
    huber_slope: float = 1.0
    tweedie_variance_power: float = 1.5

    _parameters: ClassVar = SECOND_ORDER | {
        "objective": objective_parameter(REGRESSION_OBJECTIVES, "None is the first.")
    }

    def _objective(self) -> Objective:
        loss = REGRESSION_OBJECTIVES[self.objective] if isinstance(self.objective, str) else boosting.SQUARED
        parameters = {
            boosting.QUANTILE: self.quantile_alpha,
            boosting.PSEUDO_HUBER: self.huber_slope,
            boosting.TWEEDIE: self.tweedie_variance_power,
            boosting.POISSON: self._max_step(),
        }
        return Objective(loss, parameters.get(loss, 0.0))

    def predict(
        self, X: Any, *, output_margin: bool = False, base_margin: Any = None, iteration_range: Any = None
    ) -> Any:
        """Return the predictions, or with output_margin the scores. Device input gets device output.

        Scores start from base_margin if it is given, and take the rounds in range(*iteration_range).
        """
        return self._final(X, squeezed if output_margin else self._predictions, base_margin, iteration_range)
