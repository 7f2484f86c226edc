"""Run scikit-learn's installed ensemble tests against gpuens: `make sklearn-tests`.

This is a pytest plugin. It swaps the classes before those tests import them, and marks the deliberate differences.
"""

import pytest
import sklearn.ensemble

import gpuens
from tests.helpers import BOOSTERS, ESTIMATORS

SWAP = pytest.MonkeyPatch()
for estimator in *ESTIMATORS, *BOOSTERS, gpuens.BaggingClassifier, gpuens.BaggingRegressor:
    SWAP.setattr(sklearn.ensemble, estimator.__name__, estimator, raising=False)

DIFFERENCES = {
    "it reads a private attribute": """test_memory_layout test_validate_y_class_weight test_class_weights_forest
        test_oob_not_computed_twice test_max_samples_geq_one test_max_samples_consistency test_huber_overfit
        test_max_feature_regression test_check_inputs_predict_stages""",
    "the error is worded differently": """test_poisson_y_positive_check test_max_samples_bootstrap
        test_bad_monotonic_cst_raises test_invalid_categorical test_no_sparse_with_categorical
        test_oob_score_classification test_oob_score_regression test_exponential_n_classes_gt_2
        test_raise_if_init_has_no_predict_proba test_adaboost_classifier_sample_weight_error
        test_adaboost_negative_weight_error""",
    "its bound fails for some seeds in scikit-learn too": """test_regression_criterion test_importances_asymptotic
        test_forest_classifier_oob""",
    "a tree's random_state does not give its draws": """test_forest_multioutput_integral_regression_target
        test_estimators_samples test_weight_boosting.test_iris test_diabetes""",
    "out-of-bag scores of several multiclass outputs work": "test_classifier_error_oob_score_multiclass_multioutput",
    "categories work with absolute_error, warm starts and many levels": """test_categorical_absolute_error_unsupported
        test_warm_start_with_categorical_features_raises test_extratrees_high_cardinality_categorical""",
    "a tree that splits by category has no scikit-learn form": """test_categorical_from_dtype_propagated_to_trees
        test_fit_categorical_raw_labels_are_reencoded""",
    "a warm start refuses other outputs": "test_class_weight_errors",
    "criterion is a name, not an object": "test_mse_criterion_object_segfault_smoke_test",
    "friedman_mse gives no warning": "test_friedman_mse_deprecation test_criterion_param_deprecation",
    "it expects the draws of scikit-learn's seed": "test_oob_improvement test_adaboostregressor_sample_weight",
    "rounding differs by 1e-15": "test_multinomial_error_exact_backward_compat",
    "tied splits are taken in a random order": "test_squared_error_exact_backward_compat",
    "verbose shows a bar": "test_verbose_output test_more_verbose_output",
    "a tree shows the last fit's parameters": "test_warm_start_max_depth",
    "what scikit-learn refuses or warns of works": """test_warm_start_with_oob_score_fails test_early_stopping_n_classes
        test_warning_bootstrap_sample_weight test_invalid_sample_weight_max_samples_bootstrap_combinations
        test_single_class_with_sample_weight test_early_stopping_stratified test_gradient_boosting_with_init_pipeline
        test_sample_weights_infinite""",
    "only sample_weight in fit reaches a member": "test_metadata_routing_with_dynamic_method_selection",
    "X has two dimensions": "test_multidimensional_X",
    "fits run on threads, not on a joblib back end": "test_backend_respected",
}


def pytest_collection_modifyitems(items):
    SWAP.undo()  # other members are bagged by the original classes
    reasons = {name: reason for reason, names in DIFFERENCES.items() for name in names.split()}
    for item in items:
        if reason := reasons.get(item.originalname) or reasons.get(f"{item.path.stem}.{item.originalname}"):
            item.add_marker(pytest.mark.xfail(reason=reason))
