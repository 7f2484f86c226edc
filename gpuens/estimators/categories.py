"""Give a `BoostedTrees*` fit the statistics of its categories."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuens.data.arrays import device_of
from gpuens.data.devices import Resources, column_threads, count_threads
from gpuens.data.remote import Remote
from gpuens.data.schema import Schema
from gpuens.data.targets import Targets
from gpuens.estimators.selectors import interaction_groups, spelt_directions
from gpuens.training.selection import best_combinations, telling_categories
from gpuens.training.summaries import Key, Summariser, Summary, joined, keys_of

_PILOT: dict[str, Any] = {
    "n_estimators": 30,
    "learning_rate": 0.3,
    "max_depth": 5,
    "grow_policy": "symmetric",
    "multi_strategy": "multi_output_tree",
    "min_child_weight": 0.0,
    "reg_lambda": 5.0,
    "colsample_bylevel": 1.0,
    "random_strength": 0.0,
    "significance": 0.0,
    "max_bin": 64,
}


class Selection(NamedTuple):
    """What the choice of summaries takes from the estimator."""

    directions: np.ndarray
    groups: np.ndarray
    max_combinations: int
    resources: Resources

    def choose(self, summariser: Summariser) -> tuple[list[Summary], list[Key]]:
        """Return the summaries of lone categories, and the keys of combinations."""
        from gpuens import BoostedTreesRegressor  # which imports this module

        def may_join(first: int, second: int) -> bool:
            groups = self.groups
            return not self.directions[second] and (not groups.size or (groups[first] & groups[second]).any())

        def pilot(rows: np.ndarray, responses: np.ndarray, weights: np.ndarray) -> np.ndarray:
            model = BoostedTreesRegressor(**_PILOT, **self.resources._asdict())
            with device_of(summariser.X):
                return model.fit(rows, responses if responses.shape[1] > 1 else responses[:, 0], weights).predict(rows)

        lone = summariser.summarise_all(telling_categories(summariser))
        n_threads = count_threads(self.resources.n_jobs)
        return lone, best_combinations(summariser, lone, may_join, pilot, self.max_combinations, n_threads)


def with_summaries(estimator: Any, X: Any, targets: Targets, seed: int) -> tuple[Schema, Any]:
    """Return the estimator's schema with its summaries, and the matrix to train on."""
    schema = estimator._schema
    if not (schema.levels and estimator.target_statistics):
        return schema, X
    directions = spelt_directions(estimator.monotone_constraints, schema)
    groups = interaction_groups(estimator.interaction_constraints, schema)
    selection = Selection(directions, groups, int(estimator.max_combinations), estimator._resources)
    if isinstance(X, Remote):
        summaries, X = X.summarised(schema, selection, targets, seed)
    else:
        summariser = Summariser(schema, X, targets, seed, column_threads(X, estimator.n_jobs))
        summaries, keys = selection.choose(summariser)
        summaries += summariser.summarise_all(keys)
        X = summariser.widened(summaries) if summaries else X
    return replace(schema, summaries=joined(summaries, schema.n_columns)) if summaries else schema, X


def summarised_again(schema: Schema, X: Any, targets: Targets, seed: int) -> tuple[Any, int]:
    """Return the matrix on which to continue a fit, and how many of its columns the new trees may split.

    On the first fit's rows it is that fit's matrix. Other rows may have had a say in the means, and would meet their
    own targets there, so new trees then keep to X's own columns.
    """
    if schema.summaries is not None:
        summariser = Summariser(schema, X, targets, seed)
        summaries = summariser.summarise_all(keys_of(schema.summaries))
        again = joined(summaries, schema.n_columns)
        if np.array_equal(again.cells, schema.summaries.cells) and np.array_equal(
            again.values, schema.summaries.values
        ):
            return summariser.widened(summaries), schema.width
    return X, schema.n_columns
