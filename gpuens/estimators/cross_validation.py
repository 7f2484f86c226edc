"""Cross-validate a gradient booster round by round."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing

from gpuens.data.arrays import adopted, is_on_gpu, take_rows, to_host
from gpuens.estimators.boosting import Boosting
from gpuens.estimators.parameters import is_int
from gpuens.training.boosting import ROUNDS_AHEAD, Fit, Patience
from gpuens.training.monitoring import counting_rounds
from gpuens_kernels.cuda.memory import device_memory


def cv(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    sample_weight: Any = None,
    groups: Any = None,
    early_stopping_rounds: int | None = None,
    return_train_score: bool = False,
) -> dict[str, np.ndarray]:
    """Boost all folds in step, and return the mean and the deviation of each metric over the folds, after each round.

    Parameters
    ----------
    estimator : BoostedTrees* or GradientBoosting*
        It is not changed. Its callbacks are not called, and no fold holds rows out.
    cv, groups
        The folds, as for scikit-learn's `cross_validate`. A number makes them without shuffling.
    early_stopping_rounds : int, default=None
        Stop this many rounds after the best mean of the last metric, and end the result at that round. None takes
        the estimator's own `early_stopping_rounds` or `n_iter_no_change`.
    return_train_score : bool, default=False
        Whether to measure the training rows too.

    Returns
    -------
    dict
        An array by round for each key, such as "test-logloss-mean" and "test-logloss-std". `pandas.DataFrame` takes it.
    """
    from sklearn.model_selection import check_cv  # slow to import

    if not isinstance(estimator, Boosting):
        raise ValueError(f"gpuens.cv takes a BoostedTrees or GradientBoosting estimator. Got {estimator!r}.")
    if early_stopping_rounds is not None and not is_int(early_stopping_rounds, 1):
        raise ValueError(f"early_stopping_rounds must be None or an int of at least 1. Got {early_stopping_rounds!r}.")
    X, y, sample_weight = adopted(X), to_host(y), to_host(sample_weight)
    folds = check_cv(cv, y, classifier=is_classifier(estimator)).split(X, y, to_host(groups))
    with device_memory(estimator.memory_limit):
        return _run_folds(estimator, (X, y, sample_weight), folds, early_stopping_rounds, return_train_score)


def _run_folds(
    estimator: Any, data: tuple[Any, ...], folds: Any, early_stopping_rounds: int | None, watches_training: bool
) -> dict[str, np.ndarray]:
    started = [_start_fold(clone(estimator), data, train, test, watches_training) for train, test in folds]
    own = getattr(estimator, "early_stopping_rounds", getattr(estimator, "n_iter_no_change", None))
    patience, fits = Patience(early_stopping_rounds or own, started[0][0]._rises()), [fit for _, fit in started]
    means, n_rounds = [], min(int(model._setting("n_estimators")) for model, _ in started)
    with counting_rounds(n_rounds, fits[0].backend.name, bool(estimator.verbose)) as show:
        for _ in zip(*(fit.rounds(n_rounds, ROUNDS_AHEAD) for fit in fits), strict=True):
            metric = [*fits[0].watched["test"].history][-1]
            means.append(float(np.mean([fit.watched["test"].history[metric][-1] for fit in fits])))
            show({metric: means[-1]})
            if patience.is_spent(means):
                break
    result: dict[str, np.ndarray] = {}
    for name, watched in fits[0].watched.items():
        for metric in watched.history:
            values = np.array([fit.watched[name].history[metric] for fit in fits])
            values = values[:, : patience.best + 1] if patience.rounds else values
            result |= {f"{name}-{metric}-mean": values.mean(axis=0), f"{name}-{metric}-std": values.std(axis=0)}
    return result


def _start_fold(model: Any, data: tuple[Any, ...], train: Any, test: Any, watches_training: bool) -> tuple[Any, Fit]:
    def part(rows: Any) -> list[Any]:
        return [
            given if given is None else (take_rows if is_on_gpu(given) else _safe_indexing)(given, rows)
            for given in data
        ]

    training = part(train)
    with model._naming_columns():
        fit = model._begin(*training)
        if watches_training:
            model._watch_raw(fit, "train", *training)
        model._watch_raw(fit, "test", *part(test))
    return model, fit
