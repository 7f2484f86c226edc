"""AdaBoost: SAMME and SAMME.R (Zhu, Zou, Rosset and Hastie, 2009), and AdaBoost.R2 (Drucker, 1997).

Weights are on the host. A `Learner` fits each member, and a rule then gives its say and the next weights.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from gpuens.data.arrays import to_host
from gpuens.data.devices import held_rows
from gpuens.data.targets import Targets
from gpuens.model.forest import Forest, Stage, leaf_width
from gpuens.model.votes import EPSILON, real_votes
from gpuens.training.averaging import Trainer
from gpuens.training.statistics import weigh_classes
from gpuens.training.stumps import of_columns
from gpuens_kernels.cpu.elementary import exps, scalar_exp, scalar_log
from gpuens_kernels.cpu.resample import draw_counts
from gpuens_kernels.interface import Grown, Progress, Trees

_MOST_WEIGHT = 1.001  # of all rows, once the lightest have been raised to EPSILON


class Learner(Protocol):
    def learn(self, weights: np.ndarray) -> np.ndarray:
        """Fit a member. Return its [n_rows] predictions, which are class numbers, or [n_rows, n_classes] shares."""

    def keep(self) -> None:
        """Add that member to the ensemble."""


class TreeLearner:
    """Grows trees from one binned table, whose columns come from the `sources` among X's: see stumps.py."""

    def __init__(self, trainer: Trainer, sources: np.ndarray) -> None:
        self._trainer, self.sources, self._n_columns = trainer, sources, int(sources.max()) + 1
        if len(sources) > self._n_columns:
            growth = trainer.recipe.growth._replace(max_features=len(sources), views=np.empty(0, np.int32))
            varying = np.setdiff1d(trainer.table.varying, sources[self._n_columns :]).astype(np.int32)
            trainer.recipe, trainer.table = (
                trainer.recipe._replace(growth=growth),
                trainer.table._replace(varying=varying),
            )
        self._X = held_rows(trainer.backend, trainer.X, trainer.targets.rows)
        self._empty = Forest.empty(trainer.targets.n_classes, trainer.X.shape[1])
        self._width = leaf_width(self._empty.n_classes)
        self.kept: list[tuple[Grown, Stage]] = []

    def learn(self, weights: np.ndarray) -> np.ndarray:
        self._trainer.reweigh(weights)
        self._latest = self._trainer.stage(self._next)
        return self._sums()[:, 0]

    @property
    def _next(self) -> range:
        return range(len(self.kept), len(self.kept) + 1)

    def _sums(self) -> np.ndarray:
        return to_host(self._trainer.backend.predict(Trees(self._latest[0].trees), self._width, self._X))

    def keep(self) -> None:
        self.kept.append(self._latest)

    def finished(self) -> Forest:
        forest = self._empty.extended(self.kept)
        return of_columns(forest, self.sources) if len(self.sources) > self._n_columns else forest


class ClassTreeLearner(TreeLearner):
    """A classifier's weights always sum to 1, so one scale suits all rounds, and only the rows' pairs change."""

    def __init__(self, trainer: Trainer, sources: np.ndarray, factors: np.ndarray, real: bool) -> None:
        super().__init__(trainer, sources)
        trainer.targets = trainer.targets._replace(weight_unit=1.0)
        trainer.reweigh(np.full(len(factors), _MOST_WEIGHT * factors.max() / len(factors)))
        self._scales, self._least = factors / trainer.units.weight, factors > 0
        self._trees, self._real = trainer.in_turn(range(sys.maxsize)), real

    def learn(self, weights: np.ndarray) -> np.ndarray:
        trainer, counts = self._trainer, weights * self._scales
        weigh_classes(trainer.statistics, trainer.targets.values[:, 0], np.maximum(counts, self._least, out=counts))
        self._latest = next(self._trees), trainer.stage_for(self._next)
        if self._empty.n_classes == (2,) and not self._real:
            return self._sums()[:, 0] > 0.5
        (shares,) = self._empty.by_output(self._sums())
        return shares if self._real else shares.argmax(axis=1)


class OtherLearner:
    """Fits copies of any estimator."""

    def __init__(self, template: Any, X: Any, targets: Targets, seed: int, real: bool) -> None:
        self._template, self._targets, self._real, self._random = (
            template,
            targets,
            real,
            np.random.RandomState(seed % 2**32),
        )
        self._X = X if targets.rows is None else _safe_indexing(X, targets.rows)
        self.members: list[Any] = []

    def learn(self, weights: np.ndarray) -> np.ndarray:
        member, classes, y = clone(self._template), self._targets.classes, self._targets.values[:, 0]
        seeded = sorted(name for name in member.get_params() if name.rpartition("__")[2] == "random_state")
        self._member = member.set_params(**{name: self._random.randint(2**31 - 1) for name in seeded})
        if classes:
            member.fit(self._X, classes[0][y], sample_weight=weights.copy())
        else:
            rows = np.repeat(np.arange(len(y)), weights.astype(int))
            member.fit(_safe_indexing(self._X, rows), y[rows])
        return member_outputs(member, self._X, classes, self._real)

    def keep(self) -> None:
        self.members.append(self._member)


def member_outputs(member: Any, X: Any, classes: list[np.ndarray], real: bool) -> np.ndarray:
    """Return what a `Learner` does."""
    if not real:
        return np.searchsorted(classes[0], member.predict(X)) if classes else np.asarray(member.predict(X), float)
    own = member.predict_proba(X)
    shares = np.zeros((len(own), len(classes[0])))
    shares[:, np.searchsorted(classes[0], getattr(member, "classes_", classes[0]))] = own
    return shares


class Verdict(NamedTuple):
    error: float
    say: float  # 0 if the member is too poor to have any
    factors: np.ndarray | float  # on the weights; at most 1, so that nothing overflows


Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], Verdict]  # of outputs, targets, and weights that sum to 1


@dataclass
class Rules:
    rate: float
    n_classes: int
    loss: str = "linear"

    def samme(self, predicted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Verdict:
        is_wrong = predicted != y
        error = float((weights * is_wrong).sum())
        if not 0 < error < 1 - 1 / self.n_classes:
            return Verdict(error, float(error == 0), 1.0)
        say = self.rate * scalar_log((1 - error) / error * (self.n_classes - 1))
        return Verdict(error, say, np.array([scalar_exp(-say), 1.0]).take(is_wrong.view(np.uint8)))

    def samme_r(self, shares: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Verdict:
        error = float(np.average(shares.argmax(axis=1) != y, weights=weights))
        exponents = np.take_along_axis(real_votes(shares), y[:, None], axis=1)[:, 0] * (
            -self.rate / max(self.n_classes - 1, 1)
        )
        return Verdict(error, 1.0, exps(exponents - exponents.max()))

    def r2(self, predicted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Verdict:
        losses = np.abs(predicted - y)
        losses /= losses.max() or 1
        losses = losses**2 if self.loss == "square" else 1 - exps(-losses) if self.loss == "exponential" else losses
        error = float((weights * losses).sum())
        if not 0 < error < 0.5:
            return Verdict(error, float(error == 0), 1.0)
        say = self.rate * scalar_log((1 - error) / error)
        return Verdict(error, say, exps(say * (losses - losses.max())))


def boost(learner: Learner, rule: Rule, targets: Targets, n_rounds: int, seed: int, progress: Progress) -> np.ndarray:
    """Return each kept member's say and error. A regressor's members are fitted to counts of rows drawn by weight."""
    y = targets.values[:, 0]
    weights = np.ones(len(y)) if targets.weights is None else targets.weights / targets.weights.max()
    kept: list[tuple[float, float]] = []
    for index in range(n_rounds):
        weights *= 1 / weights.sum()
        np.maximum(weights, EPSILON, out=weights)
        given = weights if targets.classes else draw_counts(weights, seed, index)
        error, say, factors = rule(learner.learn(given), y, weights)
        if not (say or kept) and targets.classes:
            raise ValueError(
                f"The first member is worse than random, with error {error:.3g}, so AdaBoost cannot start."
            )
        if say or not kept:
            learner.keep()
            kept.append((say or 1.0, error))
            progress(1, 0)
        if not (say and error):
            break
        weights *= factors
    return np.array(kept)
