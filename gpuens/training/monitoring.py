"""Watch a fit: show how far it has got, and stop it early if its model cannot fit in memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from gpuens.data.memory import require_memory
from gpuens_kernels.interface import Progress

_ADVICE = "Use fewer trees, or limit them with max_depth, min_samples_leaf or max_samples."


@contextmanager
def watching(n_trees: int, device: str, shown: bool) -> Iterator[Progress]:
    """Yield a function that any thread may call as trees are finished."""
    lock, done, size, next_look = threading.Lock(), 0, 0, 0
    with ExitStack() as stack:
        if shown:
            bar = stack.enter_context(_bar(n_trees, f"Growing on {device}", "tree"))

        def advance(count: int, n_bytes: int) -> None:
            nonlocal done, size, next_look
            with lock:
                done, size = done + count, size + n_bytes
                if shown:
                    bar.update(count)
                if done >= next_look:
                    next_look = 2 * done
                    require_memory(size * (n_trees - done) // done, f"The rest of these {n_trees:,} trees", _ADVICE)

        yield advance


@contextmanager
def counting_rounds(n_rounds: int, device: str, shown: bool) -> Iterator[Callable[[dict[str, float]], None]]:
    """Yield a function to call with each round's figures."""
    if not shown:
        yield lambda figures: None
        return
    with _bar(n_rounds, f"Boosting on {device}", "round") as bar:

        def advance(figures: dict[str, float]) -> None:
            bar.set_postfix({name: f"{value:.5g}" for name, value in figures.items()}, refresh=False)
            bar.update()

        yield advance


def _bar(total: int, title: str, unit: str) -> Any:
    from tqdm.auto import tqdm  # slow to import in a notebook

    return tqdm(total=total, desc=title, unit=unit)
