// Run one kernel launch. Blocks run one at a time in random order, and their warps take random turns. A warp runs the
// lanes at its lowest program counter together, so the instructions counted here are close to those a GPU issues.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INTEGERS(bits) \
    typedef int##bits##_t s##bits; typedef uint##bits##_t u##bits, b##bits; CASTS(s##bits) CASTS(u##bits) CASTS(b##bits)
#define CASTS(T) static inline T get_##T(uint64_t r) { return r; } static inline uint64_t put_##T(T v) { return v; }
#define FLOATS(T, U) \
    static inline T get_##T(u64 r) { return (union { U u; T f; }){.u = r}.f; } \
    static inline u64 put_##T(T v) { return (union { U u; T f; }){.f = v}.u; }
typedef float f32; typedef double f64; typedef _Bool pred;
INTEGERS(8) INTEGERS(16) INTEGERS(32) INTEGERS(64) CASTS(pred) FLOATS(f32, u32) FLOATS(f64, u64)
static inline u64 ones(u8 count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }
static inline u32 permute(u64 bytes, u32 choices) {
    u32 result = 0;
    for (int i = 0; i < 4; ++i, choices >>= 4) {
        s8 byte = bytes >> 8 * (choices & 7);
        result |= (u32)(u8)(choices & 8 ? byte >> 7 : byte) << 8 * i;
    }
    return result;
}

enum { PLAIN, BRANCH, EXIT, BLOCK_BARRIER, COLLECTIVE };
enum { ANY_SPACE, GLOBAL, SHARED };
enum { READ, WRITE, ATOMIC };
enum { SHARED_BASE = 0x100000, WINDOW_BITS = 40, ALL_LANES = ~0, SOME_LANES = 32, SOME_WARPS = 63 };

typedef struct { s32 opcode, flow, space, guard, negate, mask, slots[6]; s64 offset; } Instruction;
// An array argument. It has an address window to itself, so that an overrun cannot land in a neighbour.
typedef struct { u8 *data, *known; u64 size; } Window;
// The latest accesses of one kind to one byte of shared memory.
typedef struct { u32 time; u16 warp, lane; } Touch;
typedef struct { Touch by[3]; } Shadow;
typedef struct { u64 (*registers)[32]; s32 pc[32]; u32 index, alive, waiting, synced, at_barrier; } Warp;

static struct {
    const Instruction* code;
    const Window* windows;
    u64 n_windows, shared_size, random, *counts, *traffic;
    u8* shared;
    Shadow* shadows;
    u32 clock, block, block_started, block_synced;  // the clock ticks at every barrier
    s32 pc;
    char* message;
    jmp_buf escape;
} machine;

static u32 next_random(void) { return (machine.random = machine.random * 6364136223846793005u + 1442695040888963407u) >> 33; }

static _Noreturn void fault(const Warp* warp, int lane, const char* format, ...) {
    va_list details;
    va_start(details, format);
    int length = vsprintf(machine.message, format, details);
    sprintf(machine.message + length, " (block %u, thread %u)", machine.block, warp->index * 32 + lane);
    longjmp(machine.escape, 1);
}

// Tell whether a barrier, or the order of one thread's own program, puts an earlier access before this lane's.
static inline int is_ordered(Touch earlier, const Warp* warp, int lane) {
    return earlier.time < machine.block_synced || (earlier.warp == warp->index && (earlier.lane == lane || earlier.time < warp->synced));
}

static void check_shared_byte(Shadow* shadow, const Warp* warp, int lane, int how, u64 offset) {
    if (how != WRITE && shadow->by[WRITE].time < machine.block_started)
        fault(warp, lane, "uninitialised read of shared byte %lu", offset);
    for (int other = READ; other <= ATOMIC; ++other)
        if ((how == WRITE || other != how) && !is_ordered(shadow->by[other], warp, lane))
            fault(warp, lane, "race on shared byte %lu", offset);
    Touch* touch = &shadow->by[how];
    if (is_ordered(*touch, warp, lane)) *touch = (Touch){machine.clock, warp->index, lane};
    else *touch = (Touch){machine.clock, touch->warp == warp->index ? warp->index : SOME_WARPS, SOME_LANES};
}

static void* locate(const Warp* warp, int lane, int space, u64 address, u64 size, int how) {
    if (space == SHARED) address = (u32)address;
    u64 number = address >> WINDOW_BITS, offset = address & ones(WINDOW_BITS);
    if (number == 0 && space != GLOBAL) {
        offset -= SHARED_BASE;
        if (offset >= machine.shared_size || offset + size > machine.shared_size)
            fault(warp, lane, "out-of-bounds access to shared byte %ld of %lu", offset, machine.shared_size);
        if (offset % size) fault(warp, lane, "misaligned access");
        Shadow *shadows = machine.shadows + offset, before = *shadows;
        for (u64 i = 0; i < size; ++i) {
            if (i && !memcmp(shadows + i, &before, sizeof before)) shadows[i] = *shadows;
            else check_shared_byte(shadows + i, warp, lane, how, offset + i);
        }
        return machine.shared + offset;
    }
    if (number - 1 >= machine.n_windows || offset + size > machine.windows[number - 1].size)
        fault(warp, lane, "out-of-bounds access to byte %lu of parameter %ld", offset, number - 1);
    const Window* window = machine.windows + number - 1;
    if ((uintptr_t)(window->data + offset) % size) fault(warp, lane, "misaligned access");
    if (how == WRITE) memset(window->known + offset, 0xFF, size);
    else for (u64 i = 0; i < size; ++i)
        if (!window->known[offset + i]) fault(warp, lane, "uninitialised read of byte %lu of parameter %lu", offset, number - 1);
    return window->data + offset;
}

// Count the 32-byte sectors of a warp's global access, or the turns that the busiest bank takes over a shared one.
// Lanes share a word that they read, but take turns at one that they update.
static void count_traffic(const Instruction* in, const Warp* warp, u32 lanes, u64 size, int how) {
    u64 units[32], n_units = 0, turns[32] = {0}, most = 0, is_shared = 0;
    for (; lanes; lanes &= lanes - 1) {
        u64 address = warp->registers[in->slots[0]][__builtin_ctz(lanes)] + in->offset, at = 0;
        is_shared = in->space == SHARED || address >> WINDOW_BITS == 0;
        u64 unit = is_shared ? (u32)address / 4 : address / 32;
        while (at < n_units && units[at] != unit) ++at;
        if (at < n_units && !(is_shared && how == ATOMIC)) continue;
        units[n_units++] = unit;
        for (u64 word = 0; 4 * word < size; ++word)
            if (++turns[(unit + word) % 32] > most) ++most;
    }
    u64* own = machine.traffic + 4 * machine.pc + 2 * is_shared;
    own[0] += 1, own[1] += is_shared ? most : n_units;
}

typedef void (*Handler)(const Instruction*, Warp*, u32);
#define HANDLER(name) static void name(const Instruction* in, Warp* warp, u32 lanes)
#define R(operand) r##operand[l]
#define OPERAND(i) *r##i __attribute__((unused)) = warp->registers[in->slots[i]]
#define OPERANDS u64 OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3), OPERAND(4);
#define LANES(...) { OPERANDS \
    if (lanes == (u32)ALL_LANES) _Pragma("GCC ivdep") for (int l = 0; l < 32; ++l) { __VA_ARGS__ } \
    else for (u32 rest = lanes; rest; rest &= rest - 1) { int l = __builtin_ctz(rest); __VA_ARGS__ } }
#define ACCESS(T, size, how, ...) OPERANDS \
    if (machine.traffic) count_traffic(in, warp, lanes, size, how); \
    for (int turn = 0, order = next_random() & 31; turn < 32; ++turn) { \
        int l = turn ^ order; \
        if (lanes >> l & 1) { T* p = locate(warp, l, in->space, R(0) + in->offset, size, how); __VA_ARGS__ } }
#define SHUFFLE(source, whole_warp) u32 old[32]; LANES(old[l] = R(2);) LANES( \
    int b = R(3), from = source, inside = from >= 0 && from < 32; \
    if ((u32)R(4) != whole_warp) fault(warp, l, "shuffle within part of a warp"); \
    R(0) = old[inside ? from : l]; R(1) = inside;)

#include "opcodes.h"

static void move_lanes(Warp* warp, u32 lanes, s32 pc) {
    for (; lanes; lanes &= lanes - 1) warp->pc[__builtin_ctz(lanes)] = pc;
}

// Run the lanes at the lowest program counter until they divide, wait, catch up with others or have had `turn` steps.
static void step(Warp* warp, int turn) {
    s32 pc = INT32_MAX, horizon = INT32_MAX;
    u32 lanes = 0;
    if (warp->alive == warp->waiting) fault(warp, 0, "divergent lanes wait for each other at different instructions");
    for (int l = 0; l < 32; ++l) if ((warp->alive & ~warp->waiting) >> l & 1 && warp->pc[l] < pc) pc = warp->pc[l];
    for (int l = 0; l < 32; ++l) if (warp->alive >> l & 1) {
        if (warp->pc[l] == pc) lanes |= 1u << l;
        else if (warp->pc[l] > pc && warp->pc[l] < horizon) horizon = warp->pc[l];
    }
    for (; turn > 0 && pc < horizon; --turn, ++pc) {
        const Instruction* in = machine.code + (machine.pc = pc);
        u32 active = in->guard < 0 ? lanes : 0;
        if (in->guard >= 0) for (int l = 0; l < 32; ++l) active |= (u32)(!!warp->registers[in->guard][l] ^ in->negate) << l & lanes;
        if (in->flow >= BLOCK_BARRIER && active) {
            if (in->flow == COLLECTIVE && ((u32)warp->registers[in->mask][__builtin_ctz(active)] & warp->alive) != (u32)ALL_LANES)
                fault(warp, __builtin_ctz(active), "divergent warp: only operations of all 32 lanes are modelled");
            if (active != warp->alive) { warp->waiting |= lanes; break; }
            warp->waiting = 0;
        }
        ++machine.counts[pc];
        if (!active) continue;
        if (in->flow == BLOCK_BARRIER) { warp->at_barrier = ++pc; break; }
        if (in->flow == EXIT) { warp->alive &= ~active; ++pc; break; }
        if (in->flow != BRANCH) handlers[in->opcode](in, warp, active);
        else if (active == warp->alive) pc = in->offset - 1;
        else { move_lanes(warp, active, in->offset); lanes &= ~active; ++pc; break; }
    }
    move_lanes(warp, lanes, pc);
}

static void run_block(Warp* warps, u32 n_warps) {
    machine.block_started = machine.block_synced = ++machine.clock;
    for (;;) {
        u32 ready[32], n_ready = 0, n_alive = 0;
        for (u32 w = 0; w < n_warps; ++w) {
            n_alive += warps[w].alive != 0;
            if (warps[w].alive && !warps[w].at_barrier) ready[n_ready++] = w;
        }
        if (n_ready) { step(warps + ready[next_random() % n_ready], 1 + next_random() % 500); continue; }
        if (!n_alive) return;
        for (u32 w = n_warps; w--; warps[w].at_barrier = 0)
            if (warps[w].at_barrier != warps[0].at_barrier) fault(warps + w, 0, "divergent block: not every warp reaches this barrier");
        machine.block_synced = ++machine.clock;
    }
}

// `constants` holds (slot, value) pairs. Return −1, or the instruction that faulted, with its message.
int launch(const Instruction* code, u64 n_slots, const u64 (*constants)[2], u64 n_constants, const Window* windows,
           u64 n_windows, const u32* blocks, u64 n_blocks, u64 n_threads, u64 shared_size, u64 seed, u64* counts,
           u64* traffic, char* message) {
    static u64 (*registers)[32], capacity;
    u32 n_warps = (n_threads + 31) / 32;
    if (n_warps * n_slots > capacity) registers = realloc(registers, (capacity = n_warps * n_slots) * sizeof *registers);
    machine = (typeof(machine)){code, windows, n_windows, shared_size, seed, counts, traffic, malloc(shared_size + 1),
                                calloc(shared_size + 1, sizeof(Shadow)), .message = message};
    Warp warps[32];
    for (u32 w = 0; w < n_warps; ++w)
        for (u64 c = 0; c < n_constants; ++c)
            for (int l = 0; l < 32; ++l) registers[w * n_slots + constants[c][0]][l] = constants[c][1];
    int faulted = setjmp(machine.escape);
    for (u64 b = 0; !faulted && b < n_blocks; ++b) {
        machine.block = blocks[b];
        for (u32 w = 0; w < n_warps; ++w) {
            warps[w] = (Warp){registers + w * n_slots, .index = w, .alive = ones(w + 1 < n_warps ? 32 : n_threads - 32 * w)};
            for (int l = 0; l < 32; ++l) {
                u64 special[] = {32 * w + l, n_threads, blocks[b], n_blocks, ones(l)};
                for (int s = 0; s < 5; ++s) warps[w].registers[s][l] = special[s];
            }
        }
        run_block(warps, n_warps);
    }
    free(machine.shared);
    free(machine.shadows);
    return faulted ? machine.pc : -1;
}
