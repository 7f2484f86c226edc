"""Run scikit-learn's installed ensemble tests against gpuens: `make sklearn-tests`.

This is a pytest plugin. It swaps the classes before those tests import them, and marks the deliberate differences.
"""

import pytest
import sklearn.ensemble

import gpuens
from tests.helpers import BOOSTERS, ESTIMATORS

for estimator in *ESTIMATORS, *BOOSTERS, gpuens.BaggingClassifier, gpuens.BaggingRegressor:
    setattr(sklearn.ensemble, estimator.__name__, estimator)

DIFFERENCES = {
    "it reads a private attribute": """test_memory_layout test_validate_y_class_weight test_class_weights_forest
        test_oob_not_computed_twice test_max_samples_geq_one""",
    "the error is worded differently": """test_poisson_y_positive_check test_max_samples_bootstrap
        test_bad_monotonic_cst_raises test_invalid_categorical test_no_sparse_with_categorical""",
    "its bound fails for some seeds in scikit-learn too": """test_regression_criterion test_importances_asymptotic
        test_forest_classifier_oob""",
    "a tree's random_state does not give its draws": """test_forest_multioutput_integral_regression_target
        test_estimators_samples""",
    "out-of-bag scores of several multiclass outputs work": "test_classifier_error_oob_score_multiclass_multioutput",
    "categories work with absolute_error, warm starts and many levels": """test_categorical_absolute_error_unsupported
        test_warm_start_with_categorical_features_raises test_extratrees_high_cardinality_categorical""",
    "a tree that splits by category has no scikit-learn form": """test_categorical_from_dtype_propagated_to_trees
        test_fit_categorical_raw_labels_are_reencoded""",
    "a warm start refuses other outputs": "test_class_weight_errors",
    "criterion is a name, not an object": "test_mse_criterion_object_segfault_smoke_test",
    "friedman_mse gives no warning": "test_friedman_mse_deprecation",
    "fits run on threads, not on a joblib back end": "test_backend_respected",
}


def pytest_collection_modifyitems(items):
    reasons = {name: reason for reason, names in DIFFERENCES.items() for name in names.split()}
    for item in items:
        if item.originalname in reasons:
            item.add_marker(pytest.mark.xfail(reason=reasons[item.originalname]))
