"""Votes and stacks in files. Each fitted estimator in one is described as if it were saved alone."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone

from gpuens.estimators.values import from_json, to_json
from gpuens.model.packing import Arrays, expect

Described = tuple[dict[str, Any], Arrays]


def pack_combined(ensemble: Any, describe: Callable[[Any], Described]) -> Described:
    arrays: Arrays = {}
    fitted, members = vars(ensemble), []
    final = [("final_estimator", fitted["final_estimator_"])] if "final_estimator_" in fitted else []
    for index, (name, member) in enumerate([*ensemble.named_estimators_.items(), *final]):
        description, own = (member, {}) if isinstance(member, str) else describe(member)
        members.append([name, description])
        arrays |= {f"member.{index}.{key}": array for key, array in own.items()}
    params = {key: value for key, value in ensemble.get_params(deep=False).items() if "estimator" not in key}
    attributes = {key: fitted[key] for key in ("classes_", "stack_method_", "_n_feature_outs") if key in fitted}
    plain = {"params": to_json(params), "attributes": to_json(attributes), "members": members}
    return {"class": type(ensemble).__name__, **plain}, arrays


def unpack_combined(kind: Any, description: dict[str, Any], arrays: Arrays, restore: Callable[..., Any]) -> Any:
    """Undo `pack_combined`. The unfitted estimators are clones of the fitted ones."""
    from sklearn.preprocessing import LabelEncoder  # slow to import

    members: dict[str, Any] = {}
    for index, (name, own) in enumerate(description["members"]):
        prefix = f"member.{index}."
        named = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
        members[name] = own if own == "drop" else restore(own, named)
    attributes = from_json(description["attributes"])
    final = members.pop("final_estimator") if "stack_method_" in attributes else None
    ensemble = kind([(name, member if member == "drop" else clone(member)) for name, member in members.items()])
    ensemble.set_params(**from_json(description["params"]))._adopt(list(members.items()))
    expect((final is not None) == hasattr(ensemble, "cv"), "members")
    if final is not None:
        ensemble.final_estimator, ensemble.final_estimator_ = clone(final), final
        ensemble.stack_method_, ensemble._n_feature_outs = attributes["stack_method_"], attributes["_n_feature_outs"]
        expect(set(ensemble.stack_method_) <= {"predict", "predict_proba", "decision_function"}, "methods")
    if "classes_" in attributes:
        ensemble.classes_ = labels = attributes["classes_"]
        encoders = (
            [LabelEncoder().fit(own) for own in labels] if isinstance(labels, list) else LabelEncoder().fit(labels)
        )
        setattr(ensemble, "le_" if final is None else "_label_encoder", encoders)
    return ensemble
