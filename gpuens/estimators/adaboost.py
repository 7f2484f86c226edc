"""AdaBoost."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from gpuens.data.arrays import array_library, device_of
from gpuens.data.devices import backend_holding, predict_backend
from gpuens.data.schema import Schema
from gpuens.data.tables import read_table
from gpuens.data.targets import Targets
from gpuens.estimators.averaged import make_trainer, shape_of
from gpuens.estimators.base import Classifier, Ensemble, Regressor, TreeEstimator
from gpuens.estimators.boosting_parameters import ADABOOST
from gpuens.estimators.growth import draw_seed, feature_count
from gpuens.estimators.members import check_other_member, marked_categories, tree_parameters
from gpuens.estimators.parameters import check_parameters, documented
from gpuens.model.additive import Additive
from gpuens.model.forest import Forest, gain_shares
from gpuens.model.leaves import require_result
from gpuens.model.outputs import likeliest
from gpuens.model.packing import expect
from gpuens.model.votes import real_votes, separate_trees, voting_trees
from gpuens.training import stumps
from gpuens.training.adaboost import ClassTreeLearner, OtherLearner, Rule, Rules, TreeLearner, boost, member_outputs
from gpuens.training.monitoring import watching
from gpuens_kernels.boosting import TO_MEDIAN, TO_SHARES
from gpuens_kernels.interface import Trees


@dataclass(eq=False, repr=False)
class _AdaBoost(Ensemble, TreeEstimator):
    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    verbose: int = 0

    _parameters: ClassVar = ADABOOST
    _saved: ClassVar[tuple[str, ...]] = (
        "estimator_weights_",
        "estimator_errors_",
        "_importances",
        "_is_real",
        "_grown_as",
    )
    _attributes: ClassVar[dict[str, str]] = {
        "estimators_": "The members. Trees are scikit-learn's own, each built when it is asked for.",
        "estimator_": "An unfitted member.",
        "estimator_weights_": "Each member's say, and 0 for the rounds that were not needed.",
        "estimator_errors_": "Each member's weighted error, and 1 for those rounds.",
        "feature_importances_": "The members' importances, averaged by their say.",
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost. The arguments are as for a forest, with one target. If this fails, the estimator stays as it was."""
        return self._fit_atomically(X, y, sample_weight)

    def _rule(self, n_classes: int) -> Rule:
        raise NotImplementedError

    def _marked(self) -> Any:
        return marked_categories(self)

    def _train(self, X: Any, y: Any, sample_weight: Any) -> None:
        check_parameters(self)
        self._forget("_forest", "_members", "_importances")
        self._is_real = getattr(self, "algorithm", "") == "SAMME.R"
        self._grown_as = tree_parameters(self, 1 if is_classifier(self) else 3)
        seed, n_rounds = draw_seed(self.random_state), int(self.n_estimators)
        learner, targets, device = (self._tree_learner if self._grown_as else self._other_learner)(
            X, y, sample_weight, seed
        )
        with watching(n_rounds, device, bool(self.verbose)) as progress:
            says, errors = boost(learner, self._rule(targets.n_classes[0]), targets, n_rounds, seed, progress).T
        self.estimator_weights_ = np.pad(says, (0, n_rounds - len(says)))
        self.estimator_errors_ = np.pad(errors, (0, n_rounds - len(says)), constant_values=1)
        if isinstance(learner, TreeLearner):
            totals = np.bincount(learner.sources, (says[:, None] * gain_shares(learner.kept)).sum(axis=0))
            self._importances = totals / (totals.sum() or 1)
            self._adopt(learner.finished(), targets.classes, device)
        else:
            self._members = learner.members
            self._describe(targets.classes, 1, device)

    def _tree_learner(self, X: Any, y: Any, sample_weight: Any, seed: int) -> tuple[Any, Targets, str]:
        params = {**(self._grown_as or {}), "bootstrap": False, "max_samples": None, "random_state": seed % 2**32}
        X, targets = self._prepare(X, y, sample_weight, shape_of(params, many=False))
        class_weight, factors = params.pop("class_weight"), np.ones(len(targets.values))
        if class_weight is not None:
            factors = compute_sample_weight(class_weight, targets.classes[0][targets.values[:, 0]])
        sources = np.arange(X.shape[1])
        is_plain = params["max_features"] is None and params["monotonic_cst"] is None and params["splitter"] == "best"
        if is_plain and params["max_depth"] == 1 and len(targets.values) <= stumps.MOST_ROWS:
            X, sources = stumps.in_pieces(X, targets.rows)
        trainer = make_trainer(self, params, X, targets, int(self.n_estimators))
        learner = (
            ClassTreeLearner(trainer, sources, factors, self._is_real)
            if targets.classes
            else TreeLearner(trainer, sources)
        )
        return learner, targets, trainer.backend.name

    def _other_learner(self, X: Any, y: Any, sample_weight: Any, seed: int) -> tuple[Any, Targets, str]:
        name = type(self.estimator).__name__
        check_other_member(self)
        if is_classifier(self) and not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(f"{name} doesn't support sample_weight.")
        if self._is_real and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(f"algorithm='SAMME.R' needs a member with predict_proba, which {name} lacks. Use 'SAMME'.")
        table = read_table(X)
        targets, self._schema = self._targets(table, y, sample_weight), Schema(table.shape[1], table.names, {}, {})
        return OtherLearner(self.estimator, table.on_host(), targets, seed, self._is_real), targets, "cpu"

    def _adopt(self, forest: Forest, classes: list[np.ndarray], device: str) -> None:
        self._forest = forest
        self._describe(classes, 1, device)

    def _check_loaded(self) -> None:
        is_whole = self._says.shape == (len(self._trees),) and self._says.dtype == float and (self._says > 0).all()
        expect(is_whole and np.isfinite(self._says).all() and len(self._forest.n_classes) == 1, "members")
        expect(self._grown_as and self._is_real in (False, True), "members")

    @property
    def _trees(self) -> Trees:
        return self._forest.trees

    @property
    def _says(self) -> np.ndarray:
        return self.estimator_weights_[: len(self._members if hasattr(self, "_members") else self._trees)]

    @property
    def _adding_trees(self) -> Trees:
        make = partial(voting_trees, self._forest, self._says, self._is_real)
        return self._trees.derived("adding", make if self._classes else partial(separate_trees, self._forest))

    def _outputs_of_members(self, X: Any) -> Iterator[np.ndarray]:
        rows = self._schema.aligned(read_table(X), type(self).__name__).on_host()
        return (member_outputs(member, rows, self._classes, self._is_real) for member in self._members)

    @property
    def estimator_(self) -> Any:
        """An unfitted member."""
        from gpuens.export.sklearn_trees import template_for  # slow to import

        check_is_fitted(self)
        if not self._grown_as:
            return clone(self.estimator)
        return template_for(self._grown_as, is_classifier(self), False)

    @property
    def estimators_(self) -> Sequence[Any]:
        """The members. Asking for a tree that scikit-learn would route differently raises ValueError."""
        from gpuens.export.sklearn_trees import forest_trees  # slow to import

        template = self.estimator_
        if not self._grown_as:
            return self._members
        max_features = feature_count(self._grown_as["max_features"], self.n_features_in_)
        return forest_trees(self._forest, self._schema, template, max_features, self._classes)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances, averaged by their say."""
        check_is_fitted(self)
        if self._grown_as:
            return self._importances.copy()
        return np.average([member.feature_importances_ for member in self._members], axis=0, weights=self._says)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` after each round."""
        return (self._score_of(predicted, y, sample_weight) for predicted in self.staged_predict(X))


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostClassifier(Classifier, _AdaBoost):
    """AdaBoost for classification: each member is fitted with more weight on the rows that earlier ones got wrong."""

    algorithm: str = "SAMME"

    def _rule(self, n_classes: int) -> Rule:
        rules = Rules(float(self.learning_rate), n_classes)
        return rules.samme_r if self._is_real else rules.samme

    def _votes(self, X: Any, staged: bool) -> Iterator[Any]:
        """Yield the [n_rows, n_classes] sums of the votes, after each round or after the last."""
        n_classes, votes = len(self._classes[0]), None
        if self._grown_as:
            X, trees = self._encoded(X), self._adding_trees
            require_result(X, 3 * n_classes)
            backend = predict_backend(self._resources, X, trees)
            for some in (Trees([tree]) for tree in trees) if staged else [trees]:
                with self._naming_columns():
                    votes = backend.predict(some, n_classes, X, votes)
                yield votes
            return
        for index, (say, outputs) in enumerate(zip(self._says, self._outputs_of_members(X), strict=True), 1):
            own = real_votes(outputs) if self._is_real else say * (outputs[:, None] == np.arange(n_classes))
            votes = own if votes is None else votes + own
            if staged or index == len(self._members):
                yield votes

    def _staged(self, X: Any, finish: Callable[[Any], Any], staged: bool = True) -> Iterator[Any]:
        """Yield `finish` of each class's mean vote."""
        check_is_fitted(self)
        totals = self._says.cumsum()
        for total, votes in zip(totals if staged else totals[-1:], self._votes(X, staged), strict=True):
            divisor, opposite = self._scaling(total)
            with device_of(votes):
                result = finish(votes / divisor - opposite)
            yield result

    def _scaling(self, total: float) -> tuple[float, float]:
        """Return what votes of this total say are divided by, and what is then taken off: in SAMME, the other classes
        share a vote's opposite."""
        others = max(len(self._classes[0]) - 1, 1)
        return (total, 0.0) if self._is_real else (total * others / (others + 1), 1 / others)

    def _additive(self) -> Additive:
        (divisor, opposite), width = self._scaling(self._says.cumsum()[-1]), len(self._classes[0])
        start = np.full(width, -opposite)
        return Additive(self._adding_trees, width, start, divisor, "votes", self._schema, self._classes, self._says)

    def _decisions(self, means: Any) -> Any:
        return means[:, 1] - means[:, 0] if means.shape[1] == 2 else means

    def _probabilities(self, means: Any) -> Any:
        return backend_holding(means, self.n_jobs).link(TO_SHARES, means / max(means.shape[1] - 1, 1), np.empty(0))

    def _labels(self, means: Any) -> Any:
        return likeliest(self._classes, [means])

    def decision_function(self, X: Any) -> Any:
        """Return each class's mean vote or, for two classes, the second's less the first's."""
        return next(self._staged(X, self._decisions, staged=False))

    def predict_proba(self, X: Any) -> Any:
        """Return the softmax of the mean votes over the number of other classes. Device input gets device output."""
        return next(self._staged(X, self._probabilities, staged=False))

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba(X)`."""
        return next(self._staged(X, lambda means: array_library(means).log(self._probabilities(means)), staged=False))

    def predict(self, X: Any) -> Any:
        """Return the most voted class. Device input gets device output, unless the labels are not numbers."""
        return next(self._staged(X, self._labels, staged=False))

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """Yield `decision_function` after each round."""
        return self._staged(X, self._decisions)

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """Yield the probabilities after each round."""
        return self._staged(X, self._probabilities)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield the labels after each round."""
        return self._staged(X, self._labels)


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class AdaBoostRegressor(Regressor, _AdaBoost):
    """AdaBoost.R2: each member is fitted to rows drawn by their earlier errors, and a weighted median predicts."""

    loss: str = "linear"

    def _rule(self, n_classes: int) -> Rule:
        return Rules(float(self.learning_rate), 0, self.loss).r2

    def _additive(self) -> Additive:
        return Additive(self._adding_trees, 1, np.zeros(len(self._trees)), 1.0, "median", self._schema, [], self._says)

    def _each_prediction(self, X: Any) -> Any:
        """Return the members' [n_rows, n_members] predictions."""
        check_is_fitted(self)
        if not self._grown_as:
            return np.column_stack(list(self._outputs_of_members(X)))

        def predict(backend: Any, rows: Any) -> Any:
            require_result(rows, 2 * len(self._trees))
            return backend.predict(self._adding_trees, len(self._trees), rows)

        return self._walk(X, predict)

    def _median(self, each: Any, n_members: int) -> Any:
        with device_of(each):
            return (
                backend_holding(each, self.n_jobs).link(TO_MEDIAN, each[:, :n_members].copy(), self._says)[:, 0].copy()
            )

    def predict(self, X: Any) -> Any:
        """Return the weighted median of the members' predictions. Device input gets device output."""
        return self._median(self._each_prediction(X), len(self._says))

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield the predictions after each round."""
        each = self._each_prediction(X)
        return (self._median(each, count) for count in range(1, len(self._says) + 1))
