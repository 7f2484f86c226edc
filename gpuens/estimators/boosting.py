"""What the two gradient boosters share: starting a fit, and predicting."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuens.data.arrays import array_library, device_of, take_rows, to_host
from gpuens.data.devices import backend_holding, cpu_backend, fit_backend, held_rows, predict_backend
from gpuens.data.memory import require_memory
from gpuens.data.schema import TreeShape
from gpuens.data.tables import read_table
from gpuens.data.targets import Targets, check_same_outputs, check_targets, held_out, with_classes
from gpuens.estimators.base import Classifier, Regressor, TreeEstimator
from gpuens.estimators.growth import draw_seed
from gpuens.model.additive import Additive
from gpuens.model.boosted import Boosted
from gpuens.model.outputs import labels_at, likeliest
from gpuens.model.packing import expect
from gpuens.training.boosting import Fit, Watched, scores_so_far
from gpuens.training.metrics import squeezed
from gpuens.training.objectives import Objective, check_range, make_problem
from gpuens_kernels import boosting, needs
from gpuens_kernels.boost_plan import least_histogram_bytes, without_idle_limit
from gpuens_kernels.boosting import Shape
from gpuens_kernels.interface import Trees
from gpuens_kernels.plan import float_type, is_thin

_TREES_PER_FULL_ONE = 10  # boosted trees that take as long as one of a forest
_NO_WEIGHTS = np.empty(0)
_INVERSES = {
    "log": boosting.TO_EXP,
    "logit": boosting.TO_SIGMOID,
    "half logit": boosting.TO_SIGMOID,
    "softmax": boosting.TO_SHARES,
}
Measure = Callable[[Any], dict[str, float]]


class Data(NamedTuple):
    """Encoded rows."""

    X: Any
    targets: Targets
    margins: np.ndarray | None  # [all rows of X, n_outputs]  scores to start from, in place of the model's

    def start(self, model: Boosted) -> np.ndarray:
        return model.start[None] if self.margins is None else take_rows(self.margins, self.targets.rows)


@dataclass(eq=False, repr=False, kw_only=True)
class Boosting(TreeEstimator):
    n_estimators: int = 100
    learning_rate: float = 0.1
    subsample: float = 1.0
    validation_fraction: float = 0.1
    warm_start: bool = False
    verbose: int = 0

    _attributes: ClassVar[dict[str, str]] = {
        "n_estimators_": "The rounds that the model has.",
        "n_trees_per_iteration_": "The trees in a round: one for each score, or one with vector leaves.",
    }

    def _objective(self) -> Objective:
        """Return the loss that the parameters and `_classes` select."""
        raise NotImplementedError

    def _setting(self, name: str) -> Any:
        """Return the value that this fit uses for a parameter."""
        return getattr(self, name)

    def _shape(self, targets: Targets, n_varying: int, weight_unit: float) -> Shape:
        raise NotImplementedError

    def _measure(self, targets: Targets) -> Measure:
        raise NotImplementedError

    def _rises(self) -> bool:
        """Tell whether the last figure of `_measure` rises as the model gets better."""
        return False

    def _begin(self, X: Any, y: Any, sample_weight: Any) -> Fit:
        """Start a fit from nothing, with no rows held out, for `gpuens.cv`."""
        raise NotImplementedError

    def _watch_raw(self, fit: Fit, name: str, X: Any, y: Any, sample_weight: Any) -> None:
        raise NotImplementedError

    def _earlier_to_continue(self) -> Any:
        return copy.copy(self) if self.warm_start and self.__sklearn_is_fitted__() else None

    def _read(
        self, X: Any, y: Any, sample_weight: Any, earlier: Any, seed: int, holds_out: bool
    ) -> tuple[Data, Data | None]:
        """Return the rows to train on, and any that are held out: those have no say in the order of categories."""
        table, validation = read_table(X), None
        targets = self._targets(table, y, sample_weight)
        if targets.classes and (fewest := min(targets.n_classes)) < 2:
            raise ValueError(f"y has {fewest} class, and boosting needs at least 2 classes.")
        self._classes = targets.classes
        objective = self._objective()
        self._link_name: str = objective.link
        if not targets.classes:
            check_range(objective, repr(getattr(self, "objective", None)), targets.values)
        if earlier is not None:
            check_same_outputs(earlier._classes, earlier.n_outputs_, targets)
            if earlier._link_name != objective.link:
                raise ValueError("A fit can continue a model only with a loss whose scores mean the same.")
            self._schema = earlier._schema
        if holds_out:
            targets, validation = held_out(targets, float(self.validation_fraction), seed)
        X = self._numbers(table, targets, TreeShape(many=False, deep=False), continues=earlier is not None)
        return Data(X, targets, None), validation and Data(X, validation, None)

    def _read_other(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Targets]:
        """Check data to evaluate on."""
        table = read_table(X)
        targets = check_targets(y, sample_weight, table.shape[0], classify=bool(self._classes))
        return self._schema.encode(table, type(self).__name__, self.n_jobs), with_classes(targets, self._classes)

    def _seed(self, earlier: Any) -> int:
        return draw_seed(self.random_state) if earlier is None else earlier._boosted.seed

    def _empty_model(self, X: Any, start: np.ndarray, seed: int, vector: bool = False) -> Boosted:
        singles, in_round = float_type(X.dtype) is np.float32, 1 if vector else len(start)
        return Boosted(start, X.shape[1], seed, singles, in_round, Trees(), np.empty(0), np.empty(0))

    def _start_fit(self, data: Data, model: Boosted, objective: Objective, max_bins: int, n_open: int) -> Fit:
        """Bin the rows, and make ready to add rounds to the model that split the first `n_open` columns."""
        X, targets, _ = data
        (n_rows, n_columns), n_outputs = (len(targets.values), X.shape[1]), model.n_outputs
        n_trees = n_outputs * int(self._setting("n_estimators"))
        problem, unit = make_problem(objective, targets, self.subsample, model.seed)
        problem, work = problem._replace(n_outputs=n_outputs), n_rows * n_columns * n_trees // _TREES_PER_FULL_ONE
        widest = without_idle_limit(self._shape(targets, n_columns, unit), n_rows)
        backend = fit_backend(self._resources, X, work, needs.booster(X, n_rows, problem, widest))
        on_cpu = backend.name == "cpu"
        codes = 2 * needs.sparse_codes(X, max_bins) if is_thin(X) else n_columns * (2 * n_rows + 2**15) * on_cpu
        n_bytes = codes + n_rows * (16 * n_outputs + 44) + 200 * n_trees
        require_memory(n_bytes, "This fit", "Use fewer rows, columns, classes or rounds.")
        X, scores = to_host(X) if on_cpu else X, np.empty((n_outputs, n_rows))
        rows = held_rows(backend, X, targets.rows) if model.n_rounds else None
        scores[:] = to_host(scores_so_far(backend, model, rows, data.start(model))).T
        del rows
        table = backend.bin(X, targets.rows, max_bins)
        table = table._replace(varying=table.varying[table.varying < n_open])
        shape = without_idle_limit(self._shape(targets, len(table.varying), unit), n_rows)
        n_bytes = least_histogram_bytes(table, problem, shape) if on_cpu else 0
        require_memory(
            n_bytes, "A tree's histograms", "Use a smaller max_depth, or another grow_policy or multi_strategy."
        )
        booster = backend.boost(table, problem, shape, scores)
        model = replace(model, singles=model.singles and float_type(X.dtype) is np.float32)
        return Fit(backend, booster, problem, unit, shape.rate, model)

    def _watch(self, fit: Fit, name: str, data: Data) -> None:
        X = held_rows(fit.backend, data.X, data.targets.rows)
        host = cpu_backend(self.n_jobs)
        fit.watched[name] = Watched(fit.backend, host, X, data.start(fit.earlier), self._measure(data.targets))
        if fit.earlier.n_rounds:
            fit.watched[name].add(fit.earlier.trees)

    def _adopt(self, model: Boosted, classes: list[np.ndarray], device: str) -> None:
        self._boosted, self.n_estimators_, self.n_trees_per_iteration_ = model, model.n_rounds, model.trees_per_round
        self._describe(classes, len(classes) or model.n_outputs, device)

    def _check_loaded(self) -> None:
        expect(self._link_name in ("none", *_INVERSES), "links")
        expect(
            not self._classes or (self._link_name == "softmax") == (len(self._classes) < self._boosted.n_outputs),
            "links",
        )

    def _so_far(self, fit: Fit, n_added: int | None = None) -> Any:
        """Return a copy that has the rounds up to now."""
        partial = copy.copy(self)
        partial._finish(fit, n_added)
        return partial

    def _finish(self, fit: Fit, n_added: int | None = None) -> None:
        self._adopt(fit.model(n_added), self._classes, fit.backend.name)

    def _linked(self, scores: Any) -> Any:
        """Turn [n_rows, n_outputs] scores into predictions, in place."""
        if self._link_name == "none":
            return scores
        scores = scores + scores if self._link_name == "half logit" else scores
        return backend_holding(scores, self.n_jobs).link(_INVERSES[self._link_name], scores, _NO_WEIGHTS)

    def _margins(self, X: Any, given: Any) -> Any:
        """Return the scores that the raw rows start from, or None for the model's own."""
        raise NotImplementedError

    def _staged(
        self, X: Any, finish: Callable[[Any], Any], margins: Any = None, rounds: range | None = None
    ) -> Iterator[Any]:
        """Yield `finish(scores)`: of the given rounds once, or else after each round."""
        encoded, model = self._encoded(X), self._boosted
        backend, start = predict_backend(self._resources, encoded, model.trees), self._margins(X, margins)
        start = model.start[None] if start is None else start
        if start.shape not in ((1, model.n_outputs), (encoded.shape[0], model.n_outputs)):
            raise ValueError(f"base_margin has shape {start.shape}; expected {(encoded.shape[0], model.n_outputs)}.")
        for stage in [rounds] if rounds else (range(index, index + 1) for index in range(model.n_rounds)):
            with device_of(encoded), self._naming_columns():
                start = model.scores(backend, encoded, start, stage)
                result = finish(start if rounds else start.copy())
            yield result

    def _final(self, X: Any, finish: Callable[[Any], Any], margins: Any = None, rounds: Any = None) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        first, end = rounds or (0, 0)
        if not 0 <= first < (end or self.n_estimators_) <= self.n_estimators_:
            raise ValueError(f"iteration_range={rounds} is not within the model's {self.n_estimators_} rounds.")
        return next(self._staged(X, finish, margins, range(first, end or self.n_estimators_)))

    @property
    def _trees(self) -> Trees:
        return self._boosted.trees

    def _additive(self) -> Additive:
        model = self._boosted
        n_parts = model.n_outputs // model.trees_per_round
        return Additive(model.trees, n_parts, model.start, 1.0, self._link_name, self._schema, self._classes)


class BoostingClassifier(Classifier, Boosting):
    def _probabilities(self, scores: Any) -> Any:
        shares = self._linked(scores)
        return array_library(shares).concatenate([1.0 - shares, shares], axis=1) if shares.shape[1] == 1 else shares

    def _labels(self, scores: Any) -> Any:
        if self._link_name == "softmax":
            return likeliest(self._classes, [scores])
        return labels_at(self._classes, [(scores[:, output] > 0).astype(np.int32) for output in range(scores.shape[1])])

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba(X)`. NumPy's and CuPy's may differ in the last bit."""
        with np.errstate(divide="ignore"):
            return self._final(X, lambda scores: array_library(scores).log(self._probabilities(scores)))

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """Yield the scores after each round."""
        return self._staged(X, self._staged_scores)

    def _staged_scores(self, scores: Any) -> Any:
        return squeezed(scores)

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """Yield the probabilities after each round."""
        return self._staged(X, self._probabilities)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield the labels after each round."""
        return self._staged(X, self._labels)


class BoostingRegressor(Regressor, Boosting):
    def _predictions(self, scores: Any) -> Any:
        return squeezed(self._linked(scores))

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield the predictions after each round."""
        return self._staged(X, self._predictions)
