"""Run scikit-learn's installed forest tests against gpuens: `make sklearn-tests`.

This is a pytest plugin. It swaps the classes before those tests import them, and marks the deliberate differences.
"""

import pytest
import sklearn.ensemble

from tests.helpers import ESTIMATORS

for estimator in ESTIMATORS:
    setattr(sklearn.ensemble, estimator.__name__, estimator)

DIFFERENCES = {}


def pytest_collection_modifyitems(items):
    reasons = {name: reason for reason, names in DIFFERENCES.items() for name in names.split()}
    for item in items:
        if item.originalname in reasons:
            item.add_marker(pytest.mark.xfail(reason=reasons[item.originalname]))
