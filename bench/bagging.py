"""Time bagged trees beside scikit-learn's, on all cores, and out-of-bag stacking beside five folds."""

from functools import partial
from itertools import product

import sklearn.ensemble

import gpuens
from bench.tables import estimator_name, generated
from bench.timing import seconds

_SCHEMES = {"bagging": {}, "patches": {"bootstrap": False, "max_samples": 0.5, "max_features": 0.5}}


def main() -> None:
    print("| Table | Trees | Our fit, s | Fit ratio | Predict ratio |\n|---|---|--:|--:|--:|")
    for (n_rows, n_trees), n_classes in product([(500, 10), (500, 100), (200_000, 10)], (0, 2)):
        (X, y), name = generated(n_rows, 20, n_classes), estimator_name("Bagging", n_classes)
        for scheme, own in _SCHEMES.items():
            params = own | {"n_estimators": n_trees}
            getattr(gpuens, name)(**params).fit(X[:99], y[:99]).predict(X)
            tries, peer = 10 if n_rows < 10_000 else 1, getattr(sklearn.ensemble, name)
            models = [
                getattr(gpuens, name)(**params, device="cpu"),
                *(peer(**params, n_jobs=n) for n in (-1, 1)[:tries]),
            ]
            fit, *fits = (min(seconds(partial(model.fit, X, y)) for _ in range(tries)) for model in models)
            predict, *predicts = (min(seconds(partial(model.predict, X)) for _ in range(tries)) for model in models)
            task = f"{n_classes} classes" if n_classes else "regression"
            ratios = f"{min(fits) / fit:.0f} | {min(predicts) / predict:.1f}"
            print(f"| {n_rows:,} × 20, {task} | {n_trees}, {scheme} | {fit:.3g} | {ratios} |", flush=True)
    members = [("forest", gpuens.RandomForestClassifier()), ("extra", gpuens.ExtraTreesClassifier(bootstrap=True))]
    gpuens.StackingClassifier(members, cv="oob").fit(X[:999], y[:999])
    folds, oob = (
        seconds(partial(gpuens.StackingClassifier(members, cv=cv).fit, X[:20_000], y[:20_000])) for cv in (5, "oob")
    )
    print(f"cv='oob' stacks two forests on 20,000 rows {folds / oob:.1f} times as fast as five folds.")


if __name__ == "__main__":
    main()
