"""The rules that keep a node from splitting although it could.

`Job.kept` is a hash table of node keys, with a power of two of places, of which some are always 0, meaning empty. Keys
are random, so their low bits are the hash.
"""

from gpuens_kernels.jit import inline
from gpuens_kernels.pointers import I64s
from gpuens_kernels.rules.buckets import Split, no_split
from gpuens_kernels.rules.job import Job

#: A gain counts as reaching a limit that it misses by less than this share, which rounding could explain.
SLACK = 1e-9


@inline
def place_of(table: I64s, size: int, key: int) -> int:
    """Return where a key is, or else the empty place where it belongs."""
    place = key & (size - 1)
    while table[place] != 0 and table[place] != key:
        place = (place + 1) & (size - 1)
    return place


@inline
def is_kept(job: Job, key: int) -> bool:
    return job.n_kept == 0 or job.kept[place_of(job.kept, job.n_kept, key)] != 0


@inline
def if_worthwhile(job: Job, split: Split, tree_weight: int) -> Split:
    return no_split() if job.min_gain > 0.0 and split.gain < job.min_gain * tree_weight * (1 - SLACK) else split
