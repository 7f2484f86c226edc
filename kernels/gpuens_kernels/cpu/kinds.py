"""The steps of a node that depend on the form of its rows. Each module named here has its own of each."""

from typing import Any

from gpuens_kernels.cpu import classes, medians, pairs, planes
from gpuens_kernels.jit import choice


def _step(name: str) -> Any:
    special = {"medians": medians, "planes": planes, "many_classes": classes}
    return choice(getattr(pairs, name), **{field: getattr(module, name) for field, module in special.items()})


summarise, write_leaf, best_cut, sums_of_cut = map(_step, ("summarise", "write_leaf", "best_cut", "sums_of_cut"))
gain_of_sums = choice(pairs.gain_of_sums, planes=planes.gain_of_sums, many_classes=classes.gain_of_sums)
child_values = choice(pairs.child_values, medians=medians.child_values)
