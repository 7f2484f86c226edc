"""The loop of both gradient boosters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpuens.data.arrays import array_library, device_of, to_host
from gpuens.model.boosted import Boosted, extended
from gpuens.training.metrics import squeezed
from gpuens_kernels.boosting import Booster, Problem
from gpuens_kernels.cpu.boost.results import list_trees, round_losses
from gpuens_kernels.cpu.flat import unflatten
from gpuens_kernels.interface import Backend, Trees

ROUNDS_AHEAD = 8  # that may be grown in vain when a fit stops early


class Round(NamedTuple):
    trees: Trees
    figures: np.ndarray
    losses: np.ndarray  # if classic: in the sample, out of it, and Huber's delta


@dataclass
class Watched:
    """Rows whose scores are measured after each round."""

    backend: Backend
    host: Backend
    X: Any
    scores: Any  # [n_rows or 1, n_outputs], with X or on the host
    measure: Callable[[Any], dict[str, float]]  # of scores, which it may overwrite
    history: dict[str, list[float]] = field(default_factory=dict)

    def add(self, trees: Trees) -> None:
        self.scores = self._anywhere(lambda: self.backend.predict(trees, self.scores.shape[1], self.X, self.scores))

    def record(self) -> None:
        for name, value in self._anywhere(self._measured).items():
            self.history.setdefault(name, []).append(value)

    def _measured(self) -> dict[str, float]:
        with device_of(self.scores):
            return self.measure(self.scores.copy())

    def _anywhere(self, step: Callable[[], Any]) -> Any:
        """If another process has left the GPU no room beside the booster, go on with the CPU, to the same bits."""
        try:
            return step()
        except MemoryError:
            if not self.backend.name.startswith("cuda"):
                raise
        self.backend, self.X, self.scores = self.host, to_host(self.X), to_host(self.scores)
        return step()


@dataclass
class Fit:
    """Rounds being added to an earlier model, which may be empty."""

    backend: Backend
    booster: Booster
    problem: Problem
    weight_unit: float
    rate: float
    earlier: Boosted
    derive: Callable[[Any], tuple[Any, Any]] | None = None  # the user's derivatives of the booster's scores
    watched: dict[str, Watched] = field(default_factory=dict)
    added: list[Round] = field(default_factory=list)

    def rounds(self, n_rounds: int, ahead: int) -> Iterator[int]:
        """Add rounds until there are `n_rounds`, and yield the number of each. Up to `ahead` are grown at a time."""
        step = 1 if self.derive else min(ahead, self.booster.batch)
        for first in range(self.earlier.n_rounds, n_rounds, step):
            for index, round_ in enumerate(self._grow(range(first, min(first + step, n_rounds))), first):
                self.added.append(round_)
                for watched in self.watched.values():
                    watched.add(round_.trees)
                    watched.record()
                yield index

    def _grow(self, rounds: range) -> Iterator[Round]:
        if self.derive:
            self.booster.give(*self.derive(self.booster.scores))
        result, n_outputs = self.booster.run(rounds), self.problem.n_outputs
        try:
            flat, figures, starts = list_trees(result, n_outputs, self.weight_unit)
        except FloatingPointError:
            advice = "Check what the objective returns." if self.derive else "Lower learning_rate, or rescale y."
            raise ValueError(f"A gradient or a leaf was not finite by round {rounds[-1]}. {advice}") from None
        in_round = self.earlier.trees_per_round
        trees = unflatten(flat, np.zeros(len(rounds) * in_round, int), n_outputs)
        for index, losses in enumerate(round_losses(result, in_round, self.problem.all_rows)):
            first, end = index * in_round, (index + 1) * in_round
            yield Round(Trees(trees[first:end]), figures[starts[first] : starts[end]], losses)

    def model(self, n_added: int | None = None) -> Boosted:
        added = self.added[:n_added]
        trees = [tree for round_ in added for tree in round_.trees]
        return extended(self.earlier, trees, [round_.figures for round_ in added], self.rate)


def scores_so_far(backend: Backend, model: Boosted, X: Any, start: np.ndarray) -> Any:
    return model.scores(backend, X, start, range(model.n_rounds)) if model.n_rounds else start


def user_derivatives(
    function: Callable[..., Any], values: np.ndarray, on_gpu: bool
) -> Callable[[Any], tuple[Any, Any]]:
    """Adapt an objective of (y_true, y_pred). It gets CuPy arrays if X and the fit are on a GPU, and else NumPy's."""
    truth = None

    def derive(scores: Any) -> tuple[Any, Any]:
        nonlocal truth
        scores = scores if on_gpu else to_host(scores)
        with device_of(scores):
            arrays = array_library(scores)
            truth = arrays.asarray(squeezed(values).astype(float)) if truth is None else truth
            given = squeezed(scores.T).copy()
            gradients, hessians = map(arrays.asarray, function(truth, given))
            if not gradients.shape == hessians.shape == given.shape:
                shapes = f"{gradients.shape} and {hessians.shape}"
                raise ValueError(
                    f"The objective must return two arrays of y_pred's shape, {given.shape}; got {shapes}."
                )
            return gradients.T, hessians.T

    return derive


@dataclass
class Patience:
    """Stop when a figure has not been the best so far for some rounds."""

    rounds: int | None
    rises: bool
    best: int = 0  # its place in the history

    def is_spent(self, history: list[float]) -> bool:
        latest, best = history[-1], history[self.best]
        if (latest > best if self.rises else latest < best) or best != best:
            self.best = len(history) - 1
        return self.rounds is not None and len(history) - 1 - self.best >= self.rounds
