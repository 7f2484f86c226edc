// Copy each entry of each node that splits to its place among the children: left rows first, both sides in order.
//
// Mapping     warps stride over the level's tiles, lanes over a tile's rows; any whole number of warps is correct
//
// Layout      counts  [4]                       level.py
//             tiles   [tiles, PIECE_WORDS]      a node's tiles are consecutive, and all but its last are full
//             sides   [tiles, tile_rows / 32]   a bit for each row that goes left
//             lefts   [tiles]                   the running count of those bits, over all tiles
//             ids     [n_entries], pairs [n_entries, 2]; new_ids and new_pairs are the other half
//
// Invariants  A batch has fewer than 2^31 entries. A node that does not split has no left rows, and stays where it is.
//
// CPU         cpu/partition.py
// Checked by  tests/test_cuda_equals_cpu.py; timed by bench/test_kernels.py

struct __align__(16) Pair {
    i64 weight, value;
};

__device__ __forceinline__ u32 lefts_before(const u32* lefts, i64 tile) { return tile ? lefts[tile - 1] : 0; }

extern "C" __global__ void __launch_bounds__(THREADS) move_entries(
    const i64* __restrict__ counts, const i64* __restrict__ tiles, i64 tile_rows,
    const u32* __restrict__ sides, const u32* __restrict__ lefts,
    const u32* __restrict__ ids, const i64* __restrict__ pairs,
    u32* __restrict__ new_ids, i64* __restrict__ new_pairs) {
    const u32 lane = threadIdx.x % 32, lower_lanes = (1u << lane) - 1;
    const u32 n_warps = gridDim.x * blockDim.x / 32;
    for (i64 tile = (blockIdx.x * blockDim.x + threadIdx.x) / 32; tile < counts[TILES]; tile += n_warps) {
        const i64* words = tiles + tile * PIECE_WORDS;
        const u32 earlier_nodes = lefts_before(lefts, words[FIRST_PIECE]);
        const u32 n_left = lefts_before(lefts, words[END_PIECE]) - earlier_nodes;
        if (n_left == 0) continue;

        const u32 node_begin = words[BEGIN] - (tile - words[FIRST_PIECE]) * tile_rows, end = words[END];
        u32 n_before = lefts_before(lefts, tile) - earlier_nodes;  // left rows of this node so far
        const u32* bits = sides + tile * (tile_rows / 32);
        for (u32 entry = words[BEGIN] + lane; entry < end; entry += 32, ++bits) {
            const u32 before = n_before + __popc(*bits & lower_lanes);
            const u32 place = *bits >> lane & 1 ? node_begin + before : entry + n_left - before;
            new_ids[place] = ids[entry];
            reinterpret_cast<Pair*>(new_pairs)[place] = reinterpret_cast<const Pair*>(pairs)[entry];
            n_before += __popc(*bits);
        }
    }
}
