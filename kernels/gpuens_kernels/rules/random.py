"""All randomness: a hash of a key and a counter, so that no result depends on the order of the work.

seed ─ tree key ─┬─ sample key ─ draw number
                 ├─ shuffle key ─ round
                 └─ root key ─┬─ left key, right key ─ ...
                              ├─ feature draw
                              └─ random cut at each position
"""

from numba import int64, uint64

from gpuens_kernels.jit import inline

_ROOT, _SAMPLE, _SHUFFLE = range(3)  # counters under a tree's key
_DRAW, _FIRST_CUT = 2, 3  # counters under a node's key; 0 and 1 are its children
_SHUFFLE_ROUNDS = 24

#: A row is drawn at most this many times its expected count, rounded up. That bounds a tree's sums; the chance that
#: the cap applies to a row is below 1e-36.
MAX_REPEATS = 32


@inline
def derive(key: int, counter: int) -> int:
    """Return 64 random bits: output number `counter` of the SplitMix64 generator that starts at `key`."""
    bits = uint64(key) + uint64(counter + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(bits ^ (bits >> uint64(31)))


@inline
def below(bits: int, limit: int) -> int:
    """Map 64 random bits to a uniform integer in [0, limit), for a limit under 2**31."""
    return (((bits >> 32) & 0xFFFFFFFF) * limit + (((bits & 0xFFFFFFFF) * limit) >> 32)) >> 32


@inline
def fraction(bits: int) -> float:
    """Map random bits to a uniform float in [0, 1). The lowest 11 bits are left for other uses."""
    return ((bits >> 11) & (2**53 - 1)) * 2.0**-53


@inline
def root_key(seed: int, tree: int) -> int:
    return derive(derive(seed, tree), _ROOT)


@inline
def child_key(key: int, side: int) -> int:
    return derive(key, side)


@inline
def draw_bits(key: int) -> int:
    """Return the bits that order a node's features."""
    return derive(key, _DRAW)


@inline
def cut_bits(key: int, position: int) -> int:
    """Return the bits that place an extra tree's cut on the feature at `position` of a node's order."""
    return derive(key, _FIRST_CUT + position)


@inline
def drawn_row(seed: int, tree: int, draw: int, n_rows: int, pastes: bool) -> int:
    """Return the row picked by one draw of a tree's bootstrap or, if it `pastes`, of a sample with no repeats."""
    if pastes:
        return shuffled(~seed, tree, draw, n_rows)
    return below(derive(derive(derive(seed, tree), _SAMPLE), draw), n_rows)


@inline
def shuffled(seed: int, tree: int, index: int, size: int) -> int:
    """Return element `index` of a tree's own permutation of range(size).

    This is the swap-or-not shuffle: each round pairs the elements by a reflection and flips a coin for each pair.
    """
    key = derive(derive(seed, tree), _SHUFFLE)
    for turn in range(_SHUFFLE_ROUNDS):
        bits = derive(key, turn)
        partner = below(bits, size) - index
        if partner < 0:
            partner += size
        if derive(bits, max(index, partner)) < 0:
            index = partner
    return index
