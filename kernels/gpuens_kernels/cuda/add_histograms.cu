// Add the rows of the largest nodes to their histograms.
//
// Mapping     blocks stride over items; an item is one slab of a node's rows and up to GROUP of its probes
//             threads stride over the slab's rows; any block size is correct
//
// Layout      counts  [4], slabs [slabs, PIECE_WORDS]   level.py
//             probes  [tiled, n_probes, PROBE_WORDS]    tiled.py
//             cells   [tiled, n_probes, n_planes, 256]  output
//             coarse  [n_rows, stride], fine [n_columns, n_rows], ids [n_entries], pairs [n_entries, 2]
//             zeros, starts, columns, codes             if SPARSE, in place of coarse and fine: interface.py
//             shared  [GROUP, 5, 256] words: the weight's low and high halves, the value's, and the row count
//
// Invariants  The caller zeroes cells. With `zoom` only zoomed probes are built, and without it only the others exist.
//             With `many_classes` a pair's value is its class, and a node's rows are sorted by class; a slab is
//             flushed once for each class in it.
//             Only integers are added, so scheduling cannot change the result. Every thread reaches every barrier.
//
// CPU         cpu/pairs.py, cpu/classes.py
// Checked by  tests/test_cuda_equals_cpu.py; timed by bench/test_kernels.py

extern __shared__ u32 shared_words[];

constexpr int WEIGHT_WORDS = 0, VALUE_WORDS = 512, COUNT_WORDS = 1024;

struct __align__(16) Pair {
    i64 weight, value;
};

// Only 32-bit atomics are native in shared memory. Small counts never touch the high half.
__device__ __forceinline__ void add_with_carry(u32* low_half, i64 amount) {
    const u32 low = amount;
    u32 high = amount >> 32;
    if (low) high += atomicAdd(low_half, low) + low < low;
    if (high) atomicAdd(low_half + 256, high);
}

__device__ __forceinline__ u64 joined(const u32* low_half) { return (u64)low_half[256] << 32 | low_half[0]; }

__device__ __forceinline__ void flush(i64* cell, u64 amount) {
    if (amount) atomicAdd(reinterpret_cast<u64*>(cell), amount);
}

// Return where the class of entry `begin` ends.
__device__ __forceinline__ u32 end_of_class(const Pair* pairs, u32 begin, u32 end) {
    const i64 label = pairs[begin].value;
    if (pairs[end - 1].value == label) return end;
    while (begin < end) {
        const u32 middle = (begin + end) / 2;
        if (pairs[middle].value == label) begin = middle + 1; else end = middle;
    }
    return begin;
}

// rules/table.py, find_entry
__device__ __forceinline__ u32 sparse_code(
    const u16* zeros, const i64* starts, const i32* columns, const u16* codes, i64 row, i32 column) {
    i64 place = starts[row];
    const i64 end = starts[row + 1];
    for (int count = end - place; count > 1; count -= count >> 1)
        place += columns[place + (count >> 1)] <= column ? count >> 1 : 0;
    return place < end && columns[place] == column ? codes[place] : zeros[column];
}

// Return a bit for each probe that this launch builds.
__device__ __forceinline__ u32 probes_to_build(const i64* probes, int size, bool zoom) {
    u32 wanted = 0;
    for (int member = 0; member < size; ++member)
        wanted |= u32(!zoom || probes[member * PROBE_WORDS + SHIFT] < 8) << member;
    return wanted;
}

extern "C" __global__ void __launch_bounds__(THREADS) add_histograms(
    const i64* __restrict__ counts, const i64* __restrict__ slabs, const i64* __restrict__ probes, i64* cells,
    const u8* __restrict__ coarse, i64 stride, const u8* __restrict__ fine, i64 n_rows,
    const u16* __restrict__ zeros, const i64* __restrict__ starts, const i32* __restrict__ columns,
    const u16* __restrict__ codes, const u32* __restrict__ ids, const i64* __restrict__ pairs,
    i64 n_probes, i64 n_planes, i64 many_classes, i64 count_rows, i64 zoom) {
    const Pair* entries = reinterpret_cast<const Pair*>(pairs);
    const i64 n_groups = (n_probes + GROUP - 1) / GROUP;
    for (i64 item = blockIdx.x; item < counts[SLABS] * n_groups; item += gridDim.x) {
        const i64* slab = slabs + item / n_groups * PIECE_WORDS;
        const i64 position = item % n_groups * GROUP, first_probe = slab[OWNER] * n_probes + position;
        const i64* group = probes + first_probe * PROBE_WORDS;
        const int size = min(n_probes - position, (i64)GROUP);
        const u32 wanted = probes_to_build(group, size, zoom);

        for (u32 begin = slab[BEGIN], end; wanted && begin < slab[END]; begin = end) {
            end = many_classes ? end_of_class(entries, begin, slab[END]) : slab[END];
            for (int word = threadIdx.x; word < size * SHARED_WORDS; word += blockDim.x) shared_words[word] = 0;
            __syncthreads();

            for (u32 entry = begin + threadIdx.x; entry < end; entry += blockDim.x) {
                const i64 row = ids[entry];
                const Pair pair = entries[entry];
                u32 bins[GROUP];  // all loads are issued before any is used
#pragma unroll
                for (int member = 0; member < GROUP; ++member) {
                    const i64* column = group + member * PROBE_WORDS + FEATURE;
                    bins[member] = !(wanted >> member & 1) ? 0
                                   : SPARSE ? sparse_code(zeros, starts, columns, codes, row, *column)
                                            : coarse[row * stride + *column];
                }
#pragma unroll
                for (int member = 0; member < GROUP; ++member) {
                    if (!(wanted >> member & 1)) continue;
                    const i64* probe = group + member * PROBE_WORDS;
                    u32 bucket = SPARSE ? bins[member] >> 8 : bins[member];
                    if (zoom && bucket != MISSING) {  // rules/buckets.py, bucket_of
                        const u32 code = SPARSE ? bins[member] : bucket * 256 + fine[probe[FEATURE] * n_rows + row];
                        bucket = (code - probe[BASE]) >> probe[SHIFT];
                    }
                    u32* words = shared_words + member * SHARED_WORDS + bucket;
                    add_with_carry(words + WEIGHT_WORDS, pair.weight);
                    if (!many_classes) add_with_carry(words + VALUE_WORDS, pair.value);
                    if (count_rows) atomicAdd(words + COUNT_WORDS, 1);
                }
            }
            __syncthreads();

            const i64 value_plane = VALUES + (many_classes ? entries[begin].value : 0);
            for (int cell = threadIdx.x; cell < size * 256; cell += blockDim.x) {
                const u32* words = shared_words + cell / 256 * SHARED_WORDS + cell % 256;
                i64* planes = cells + (first_probe + cell / 256) * n_planes * 256 + cell % 256;
                flush(planes + WEIGHTS * 256, joined(words + WEIGHT_WORDS));
                flush(planes + value_plane * 256, joined(words + (many_classes ? WEIGHT_WORDS : VALUE_WORDS)));
                flush(planes + COUNTS * 256, words[COUNT_WORDS]);
            }
            __syncthreads();
        }
    }
}
