"""Which worker takes a node of which size. Any values give the same model; only speed depends on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

#: This many nodes take as long to upload as one row takes through one tree on a CPU.
NODES_PER_WALK = 10


@dataclass(frozen=True)
class Limits:
    """The defaults follow from counts of instructions and memory traffic. `make gpu-report` sweeps them."""

    tiled_rows: int = 4096  # larger nodes get histograms from many blocks
    subtree_rows: int = 2048  # a block finishes nodes up to this size, or as many as fit `subtree_bytes`
    subtree_bytes: int = 32 * 1024  # shared memory for a subtree's rows
    subtree_warps: int = 4
    tiny_rows: int = 24  # nodes up to this size need no histogram
    slab_rows: int = 8192  # rows that a block adds to its histograms before flushing them
    tile_rows: int = 1024  # rows that a warp partitions; a multiple of 32
    levels_per_wait: int = 4
    batch_rows: int = 2**25  # rows × trees that grow together
    histogram_bytes: int = 2**30  # if a level's histograms could need more, `tiled_rows` rises
    stream_bytes: int = 2**30  # of X, to sort or to predict at a time
    tree_bytes: int = 2**26  # of a model, to predict with at a time
    sent_nodes: int = 2**16  # a model up to this size is sent to the GPU for any number of device rows
    boosted_trees: int = 256  # of one round, that grow together
    wave_nodes: int = 4096  # of a boosted tree, that split together
    ahead_nodes: int = 32  # the same, under a limit on leaves, where some split in vain
    room: int = 2**62  # bytes that an operation may plan to take

    def within(self, room: int) -> "Limits":
        return replace(
            self,
            room=room,
            stream_bytes=max(min(self.stream_bytes, room // 4), 1),
            tree_bytes=max(min(self.tree_bytes, room // 8), 1),
            histogram_bytes=max(min(self.histogram_bytes, room // 8), 1),
        )


#: These send a table of a few hundred rows through every tier, in several batches.
SMALL_LIMITS = Limits(
    tiled_rows=200, subtree_rows=80, tiny_rows=8, slab_rows=100, tile_rows=64, levels_per_wait=2, batch_rows=1500
)

_current: ContextVar[Limits | None] = ContextVar("limits", default=None)


def current_limits() -> Limits:
    return _current.get() or Limits()


@contextmanager
def forced_limits(limits: Limits) -> Iterator[None]:
    """Apply other limits to this thread's fits, for a check or a benchmark."""
    token = _current.set(limits)
    try:
        yield
    finally:
        _current.reset(token)
