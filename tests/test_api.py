"""The estimators behave as scikit-learn's do, and refuse bad input clearly."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuens
from gpuens.check import same_model
from tests.helpers import BOOSTERS, ESTIMATORS, FULL, RF, both_families, classifier, messy_table, regressor

X, y = messy_table(np.random.default_rng(0), 100, 10, 3)
estimators = pytest.mark.parametrize("estimator", ESTIMATORS)
BOOTSTRAP = {
    f"check_sample_weight_equivalence_on_{storage}_data": "a repeated row is drawn more often than a heavy one"
    for storage in ("dense", "sparse")
}
BAGGING = [gpuens.BaggingClassifier, gpuens.BaggingRegressor]
TREES = [gpuens.DecisionTreeClassifier, gpuens.DecisionTreeRegressor]


def draws_rows(estimator):
    return getattr(estimator, "bootstrap", isinstance(estimator, gpuens.AdaBoostRegressor))


@parametrize_with_checks(
    [estimator(n_estimators=5) for estimator in ESTIMATORS + BAGGING]
    + [tree() for tree in TREES]
    + [booster(n_estimators=10) for booster in BOOSTERS]
    + [booster() for booster in BOOSTERS[2:4]],
    expected_failed_checks=lambda estimator: BOOTSTRAP if draws_rows(estimator) else {},
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS + BAGGING + TREES + BOOSTERS[:2] + BOOSTERS[4:])
def test_parameters_have_scikit_learns_names_defaults_and_kinds(estimator):
    module = sklearn.tree if estimator in TREES else sklearn.ensemble
    ours, theirs = (inspect.signature(cls).parameters for cls in (estimator, getattr(module, estimator.__name__)))
    assert all(f"\n{name} : " in estimator.__doc__ for name in ours)
    for name in theirs.keys() - {"categorical_features"}:
        assert (ours[name].default, ours[name].kind) == (theirs[name].default, theirs[name].kind)


@estimators
def test_accuracy_on_real_data_is_scikit_learns(estimator):
    data = (load_digits if "Classifier" in estimator.__name__ else load_diabetes)(return_X_y=True)
    ours, theirs = (
        cross_val_score(cls(random_state=0), *data, cv=3).mean()
        for cls in (estimator, getattr(sklearn.ensemble, estimator.__name__))
    )
    assert ours == pytest.approx(theirs, abs=0.02)


@pytest.mark.parametrize(
    "given, meaning",
    [
        ({"max_features": "sqrt"}, {"max_features": 3}),
        ({"max_features": "log2"}, {"max_features": 3}),
        ({"max_features": 0.49}, {"max_features": np.int8(4)}),
        ({"max_features": 99}, {"max_features": None}),
        ({"min_samples_leaf": 0.025}, {"min_samples_leaf": 3}),
        ({"min_samples_split": 0.101}, {"min_samples_split": 11}),
        ({"min_samples_leaf": 10**30}, {"min_samples_split": 101}),
        ({"max_depth": 10**30}, {}),
        ({"max_samples": 0.5}, {"max_samples": 50}),
        ({"max_samples": 1e-9}, {"max_samples": 1}),
        ({"criterion": "log_loss"}, {"criterion": "entropy"}),
        ({"random_state": np.random.RandomState(3)}, {"random_state": 3}),
        ({"n_jobs": np.int8(3), "n_estimators": np.uint8(200)}, {"n_estimators": 200}),
    ],
    ids=",".join,
)
def test_spellings_of_a_parameter_agree(given, meaning):
    assert same_model(classifier(RF, **given).fit(X, y), classifier(RF, **meaning).fit(X, y))


def test_seeds_matter():
    for first, second in (0, 1), (None, None):
        assert not same_model(*(classifier(RF, random_state=seed).fit(X, y) for seed in (first, second)))


def test_weights_that_sum_to_one_still_give_full_bootstraps():
    weights = np.tile([1.0, 3.0], 50)
    small, large = (classifier(RF, max_samples=0.8).fit(X, y, weights * scale) for scale in (2.0**-8, 1))
    assert same_model(small, large)


@pytest.mark.parametrize(
    "labels",
    [
        [-5, 10**12, 3],
        ["b", "a", "ç"],
        np.array(["x", "y", "z"], object),
        [1.0, 2.0, 4.0],
        [True, False],
        [40, 7],
        np.array([2, 9], object),
        ["one"],
    ],
    ids=str,
)
def test_any_labels_come_back_as_they_were(device, labels):
    target = np.asarray(labels)[y % len(labels)]
    model = classifier(RF, n_estimators=1, **FULL, device=device).fit(X, target)
    assert_array_equal(model.classes_, np.unique(target), strict=True)
    assert_array_equal(model.predict(X), target, strict=True)
    assert_array_equal(model.predict_proba(X), target[:, None] == model.classes_)


def test_a_class_of_zero_weight_keeps_its_column():
    assert_allclose(classifier(RF).fit(X, y, y != 1).predict_proba(X).sum(axis=0)[1], 0)


@both_families
def test_nothing_to_split_gives_the_mean(device, family):
    for table in np.ones((4, 2)), np.full((4, 2), np.nan):
        model = regressor(family, bootstrap=False, device=device).fit(table, [1, 2, 3, 6])
        assert_array_equal(model.predict([[0, np.nan]]), [3])
        assert_array_equal(model.feature_importances_, [0, 0])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, ">f8", np.longdouble, object])
def test_the_type_of_the_numbers_does_not_matter(device, dtype):
    table = np.random.default_rng(1).integers(0, 200, X.shape).astype(dtype)
    model, expected = regressor(RF, n_estimators=2, device=device), regressor(RF, n_estimators=2)
    assert same_model(model.fit(table, y), expected.fit(table.astype(float), y))
    assert_array_equal(model.predict(table), expected.predict(table.astype(float)))


def test_float32_and_its_float64_copy_give_one_model():
    table, target = messy_table(np.random.default_rng(2), 5000, 4, 0)
    narrow = (table * [8e37, 1, 1e-40, 1]).astype(np.float32)
    assert same_model(regressor(RF).fit(narrow, target), regressor(RF).fit(narrow.astype(float), target))


def test_log_probabilities(cupy):
    model = classifier(RF).fit(X, y)
    with np.errstate(divide="ignore"):
        expected = np.log(model.predict_proba(X))
    assert_array_equal(model.predict_log_proba(X), expected)
    assert_allclose(model.predict_log_proba(cupy.asarray(X)).get(), expected)


def test_only_verbose_fits_show_a_bar(device, capsys):
    quiet = regressor(RF, device=device).fit(X, y)
    assert capsys.readouterr() == ("", "")
    assert same_model(regressor(RF, verbose=1, device=device).fit(X, y), quiet)
    assert "15/15" in capsys.readouterr().err


def test_grid_search_in_worker_processes():
    search = GridSearchCV(classifier(RF), {"max_depth": [1, None]}, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"max_depth": None}


@pytest.mark.parametrize(
    "name, value",
    [
        *[("n_estimators", value) for value in (0, 2.0, True)],
        *[("criterion", value) for value in ("Gini", "squared_error", ["gini"])],
        *[("max_features", value) for value in ("auto", 0, 1.5, np.nan)],
        *[("device", value) for value in ("gpu", "cuda:", "cuda:-1", 0)],
        *[("max_samples", value) for value in (0, -0.5, np.inf)],
        ("max_depth", 0),
        ("min_samples_split", 1),
        ("min_samples_leaf", 1.0),
        ("bootstrap", "yes"),
        ("random_state", -1),
        ("n_jobs", 0),
        ("min_weight_fraction_leaf", 0.6),
        ("oob_score", "accuracy"),
        ("warm_start", 1),
        ("verbose", -1),
        ("max_leaf_nodes", 1),
        ("min_impurity_decrease", -1e-9),
        ("ccp_alpha", np.inf),
        *[("monotonic_cst", value) for value in (1, [2], [0.5], [[1]], {"a": "up"})],
        *[("categorical_features", value) for value in ("city", 3, [0.5])],
        *[("class_weight", value) for value in ("Balanced", {0: -1}, {0: np.nan}, {0: "1"}, [1, 2, 3])],
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of RandomForestClassifier must be") as error:
        classifier(RF, **{name: value}).fit(X, y)
    assert repr(value) in str(error.value)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"X": X[:0], "y": y[:0]}, "0 sample"),
        ({"X": X[:, 0]}, "2D array"),
        ({"X": np.broadcast_to(0.0, (2**31, 1))}, "limits are 2,000,000,000 rows"),
        ({"y": y[1:]}, "X has 100, y 99"),
        ({"y": np.c_[y, y][:, :, None]}, "dim 3"),
        ({"y": np.where(y, y, np.nan)}, "NaN"),
        ({"y": y + 0.5}, "continuous"),
        ({"y": np.array(["a", None, "b"])[y]}, "missing"),
        ({"y": pd.Series(["a", None, "b"], dtype="string").take(y)}, "missing"),
        ({"sample_weight": y - 1}, "Negative"),
        ({"sample_weight": 0 * y}, "non-zero"),
        ({"sample_weight": np.where(y, 1, np.inf)}, "infinity"),
        ({"sample_weight": y[1:]}, r"expected \(100,\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_and_the_earlier_model_is_kept(change, message):
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    model = classifier(RF).fit(frame, y)
    expected = model.predict_proba(frame)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y, **change})
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert_array_equal(model.predict_proba(frame), expected)


@pytest.mark.parametrize("params, message", [({"bootstrap": False}, "needs bootstrap"), ({}, "limit of")])
def test_impossible_bootstraps_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        classifier(RF, max_samples=1e9, **params).fit(X, y)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e301])
def test_infinity_is_refused_by_column(cupy, value):
    table = np.random.default_rng(3).normal(size=(400, 4))
    model, spoilt = regressor(RF, n_estimators=1).fit(table, table[:, 0]), table.copy()
    spoilt[[5, 6], 2] = value
    for bad in spoilt, cupy.asarray(spoilt):
        for call in model.predict, lambda data: model.fit(data, table[:, 0]):
            with pytest.raises(ValueError, match=r"infinity or a value too large, in column 2"):
                call(bad)


@estimators
def test_an_unfitted_model_says_so(estimator):
    with pytest.raises(NotFittedError):
        estimator().predict(X)
    assert not hasattr(estimator(), "feature_importances_")
