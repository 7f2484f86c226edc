"""Show how far a fit has got."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpuens_kernels.interface import Progress


@contextmanager
def progress_bar(n_trees: int, device: str, shown: bool) -> Iterator[Progress]:
    """Yield a function that any thread may call with a number of finished trees."""
    if not shown:
        yield lambda count: None
        return
    from tqdm.auto import tqdm  # slow to import in a notebook

    lock = threading.Lock()
    with tqdm(total=n_trees, desc=f"Growing on {device}", unit="tree") as bar:

        def advance(count: int) -> None:
            with lock:
                bar.update(count)

        yield advance
