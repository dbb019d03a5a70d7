// The frame of every Hopper kernel. One block stays on each multiprocessor (a persistent kernel). Its first group of
// four warps (warpgroup) feeds rings of shared memory through the copy engine (TMA), and the other groups compute from
// them.
#pragma once

#include <cuda.h>

#include <initializer_list>

#include "candidates.cuh"
#include "wgmma.cuh"

namespace sm90 {

using half_bits = uint16_t; // of either half type
constexpr int GROUP = 4 * WARP;

// ---- Roles ----

// -1 for the feeding group. The shuffle tells the compiler that a warp agrees on it.
DEVICE int group_number() { return __shfl_sync(ALL_LANES, (int)threadIdx.x / GROUP - 1, 0); }
DEVICE int warp_in_group() { return __shfl_sync(ALL_LANES, threadIdx.x / WARP % 4, 0); }
DEVICE bool leads_warp() { return threadIdx.x % WARP == 0; }
DEVICE bool leads_group() { return threadIdx.x % GROUP == 0; }
DEVICE void sync_group(int group) { asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"(GROUP) : "memory"); }

template <int GROUPS> DEVICE void sync_groups() {
    asm volatile("bar.sync %0, %1;" ::"n"(GROUPS + 1), "n"(GROUPS * GROUP) : "memory");
}

// Puts this thread's loads and stores in shared memory before those of the copy engine and of wgmma.
DEVICE void fence_shared_memory() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Warp specialization: feed(warp) runs on one thread of each feeding warp, and compute(group) gets their registers.
template <int GROUPS, class Feed, class Compute> DEVICE void split_roles(Feed feed, Compute compute) {
    static_assert(GROUPS == 2 || GROUPS == 3);
    fence_shared_memory();
    __syncthreads();
    await_earlier_kernels();
    if (int group = group_number(); group < 0) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(GROUPS == 2 ? 24 : 32));
        if (int warp = warp_in_group(); leads_warp()) feed(warp);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(GROUPS == 2 ? 240 : 160));
        compute(group);
    }
}

template <class Shared> DEVICE Shared &shared_as() {
    extern __shared__ __align__(1024) char block_memory[];
    static_assert(sizeof(Shared) <= 227 << 10);
    return *reinterpret_cast<Shared *>(block_memory);
}

template <class Shared, int GROUPS, class Plan>
vk_outcome run_resident(vk_launch *launch, void (*kernel)(Plan), int64_t pieces, const Plan &plan) {
    unsigned blocks = (unsigned)vk_min(pieces, queue_of(launch).multiprocessors);
    return run_kernel(launch, kernel, {blocks, (GROUPS + 1) * GROUP, sizeof(Shared), true}, plan);
}

// ---- Rings (multistage pipelines), on barriers in shared memory (mbarrier) ----

struct barrier {
    uint64_t state;

    DEVICE void start(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
    }

    DEVICE void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }

    DEVICE void expect(uint32_t bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                     : "memory");
    }

    DEVICE bool has_passed(uint32_t phase) {
        uint32_t passed;
        asm volatile(
            "{ .reg .pred done; mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }"
            : "=r"(passed)
            : "r"(shared_address(this)), "r"(phase)
            : "memory");
        return passed;
    }

    DEVICE void await(uint32_t phase) {
        asm volatile(
            "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::
                "r"(shared_address(this)),
            "r"(phase)
            : "memory");
    }
};

template <int SLOTS> struct ring {
    barrier filled[SLOTS], emptied[SLOTS];

    // Each thread of the reading groups releases each slot.
    DEVICE void start(int groups) {
        for (int slot = 0; slot < SLOTS; slot++) filled[slot].start(1), emptied[slot].start(GROUP * groups);
    }
};

// One thread's place in a ring. Both sides go through the slots in the same order.
template <int SLOTS> struct cursor {
    ring<SLOTS> &slots;
    uint32_t next = 0, phase = 0;

    DEVICE cursor(ring<SLOTS> &of) : slots(of) {}

    DEVICE uint32_t advance() {
        uint32_t slot = next++;
        if (next == SLOTS) next = 0, phase ^= 1;
        return slot;
    }

    // The feeder's side: the next slot, once it is free. It counts as filled when `bytes` have arrived.
    DEVICE uint32_t claim(uint32_t bytes) {
        slots.emptied[next].await(phase ^ 1);
        slots.filled[next].expect(bytes);
        return advance();
    }

    // The readers' side.
    DEVICE uint32_t take(bool is_filled = false) {
        if (!is_filled) slots.filled[next].await(phase);
        return advance();
    }

    // Asked ahead of `take`, the barrier's answer costs no wait.
    DEVICE bool is_filled() { return slots.filled[next].has_passed(phase); }

    DEVICE void release(uint32_t slot) { slots.emptied[slot].arrive(); }

    // For a slot read by plain loads. Behind wgmma's traffic they can outlast the next copy into it.
    DEVICE void release_after_loads(uint32_t slot) {
        fence_shared_memory();
        release(slot);
    }

    // Issues products(slot, step) on each of the next slots, and releases one while the next is being read.
    template <class Products> DEVICE void stream(int steps, Products products) {
        auto issue = [&](int step) {
            uint32_t slot = take();
            begin_products();
            products(slot, step);
            commit_products();
            return slot;
        };
        uint32_t previous = issue(0);
        for (int step = 1; step < steps; step++) {
            uint32_t slot = issue(step);
            await_products<1>();
            release(previous);
            previous = slot;
        }
        await_products();
        release(previous);
    }
};

// ---- The copy engine (TMA). Beyond a tensor map's edges, loads give zeros and stores do nothing. ----

struct axis {
    int64_t size, stride;
    int box;
};

// The first axis must be dense, and its box makes swizzled lines of 64 or 128 bytes, or plain ones of 16. False where
// the copy engine cannot address the array.
bool map_array(CUtensorMap &map, const void *data, std::initializer_list<axis> axes);

DEVICE void copy_in(void *to, const void *from, uint32_t bytes, barrier &filled) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(&filled))
                 : "memory");
}

DEVICE void copy_in(void *to, const CUtensorMap &map, int3 at, barrier &filled) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];" ::
            "r"(shared_address(to)),
        "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(&filled))
        : "memory");
}

// In a map of five axes, at the start of the first.
DEVICE void copy_in(void *to, const CUtensorMap &map, int4 at, barrier &filled) {
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2, %3, "
                 "%4, %5}], [%6];" ::"r"(shared_address(to)),
                 "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(shared_address(&filled))
                 : "memory");
}

DEVICE void copy_out(const CUtensorMap &map, int3 at, const void *from) {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4]; cp.async.bulk.commit_group;" ::
            "l"(&map),
        "r"(at.x), "r"(at.y), "r"(at.z), "r"(shared_address(from))
        : "memory");
}

DEVICE void copy_out(const CUtensorMap &map, int4 at, const void *from) {
    asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {0, %1, %2, %3, %4}], [%5]; "
                 "cp.async.bulk.commit_group;" ::"l"(&map),
                 "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(shared_address(from))
                 : "memory");
}

// Waits until all but the last PENDING of this thread's copies out have read their shared memory.
template <int PENDING = 0> DEVICE void await_copies_out() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Brings a map into the copy engine's cache, which saves its first copy a trip to memory.
DEVICE void prepare_map(const CUtensorMap &map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

DEVICE uint32_t load_shared(uint32_t address) {
    uint32_t word;
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
    return word;
}

// Four words.
DEVICE void load_shared(uint32_t *to, uint32_t address) {
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
}

// The inverse of load_matrices.
template <bool TRANSPOSE = false> DEVICE void store_matrices(uint32_t address, const uint32_t *from) {
    if constexpr (TRANSPOSE)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
                     "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
                     : "memory");
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(from[0]),
                     "r"(from[1]), "r"(from[2]), "r"(from[3])
                     : "memory");
}

} // namespace sm90
