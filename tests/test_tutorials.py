"""The tutorials give the figures that scikit-learn gives for them. A moon's test row is 0.008 of a score."""

import re

import numpy as np
from pytest import approx

from gpuens import BaggingClassifier, DecisionTreeClassifier
from tests.test_docs import ROOT

PAGE = (ROOT / "docs/tutorials.md").read_text(encoding="utf-8")


def run(heading):
    names = {}
    exec(re.search(rf"## {heading}.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    return names


def score(names, model):
    return names[model].score(names["X_test"], names["y_test"])


def test_a_hard_vote():
    assert score(run("Voting"), "vote") == approx(0.912, abs=0.01)


def test_bagging_pasting_and_out_of_bag():
    names = run("Bagging")
    figures = score(names, "bagged"), score(names, "pasted"), names["whole"].oob_score_
    assert figures == approx((0.912, 0.904, 0.899), abs=0.017)


def test_a_forest_agrees_with_bagged_trees():
    assert run("A forest")["agreement"] >= 0.95


def test_a_forest_agrees_with_bagged_trees_that_try_every_column():
    """One seed gives scikit-learn anything from 0.936 to 0.96, so this is the mean of several."""
    names, tree = run("A forest"), DecisionTreeClassifier(max_leaf_nodes=16)

    def agreement(seed):
        models = names["forest"].set_params(random_state=seed), BaggingClassifier(tree, 500, random_state=seed)
        return np.mean(np.equal(*(model.fit(names["X"], names["y"]).predict(names["X_test"]) for model in models)))

    assert np.mean([agreement(seed) for seed in range(16)]) == approx(0.95, abs=0.005)


def test_importances():
    names = run("Importances")
    assert names["iris"].feature_importances_ == approx([0.11, 0.02, 0.44, 0.42], abs=0.05)
    picture = names["figure"].axes[0].images[0].get_array()
    assert picture[:, 2:6].sum() > 0.7 > 20 * picture[:, [0, 7]].sum()


def test_adaboost():
    assert run("AdaBoost")["scores"] == {"SAMME": 0.896, "SAMME.R": 0.896}


def test_boosting_by_hand():
    names = run("Gradient boosting")
    assert [names["by_hand"], names["boosted"]] == approx([0.75026781] * 2, abs=1e-6)


def test_text_and_stacks_are_learned(capsys):
    run("Bagged neighbours")
    run("Stacking")
    assert np.array(re.findall(r"\d\.\d+", capsys.readouterr().out), float).min() > 0.85
