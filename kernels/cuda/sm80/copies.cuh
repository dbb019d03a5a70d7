// Asynchronous copies into shared memory (cp.async), through a ring that a whole block fills and reads in step.
#pragma once

#include "tiles/fragments.cuh"

namespace sm80 {

using half_bits = uint16_t; // of either half type

// 16 bytes, or zeros where they are not `present`; `from` is then not read.
DEVICE void copy_unit(void *to, const void *from, bool present) {
    asm volatile(
        "{ .reg .pred absent; setp.eq.u32 absent, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, absent; }" ::"r"(
            shared_address(to)),
        "l"(from), "r"((int)present)
        : "memory");
}

// The same for a row that is read a piece at a time: L2 fetches the next pieces with this one.
DEVICE void copy_row_unit(void *to, const void *from, bool present) {
    asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %2, 0;"
                 "cp.async.cg.shared.global.L2::256B [%0], [%1], 16, absent; }" ::"r"(shared_address(to)),
                 "l"(from), "r"((int)present)
                 : "memory");
}

// 8 or 16 bytes of global memory, or zeros. These two use a predicate where the compiler would branch.
template <class Unit> DEVICE Unit load_if(const void *from, bool present) {
    Unit unit = {};
    if constexpr (sizeof unit == 8)
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.v2.u32 {%0, %1}, [%2]; }"
                     : "+r"(unit.x), "+r"(unit.y)
                     : "l"(from), "r"((int)present));
    else
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                     : "+r"(unit.x), "+r"(unit.y), "+r"(unit.z), "+r"(unit.w)
                     : "l"(from), "r"((int)present));
    return unit;
}

template <class Unit> DEVICE void store_if(void *to, Unit unit, bool present) {
    if constexpr (sizeof unit == 8)
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.global.v2.u32 [%0], {%2, %3}; }" ::"l"(to),
                     "r"((int)present), "r"(unit.x), "r"(unit.y));
    else
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.global.v4.u32 [%0], {%2, %3, %4, %5}; }" ::"l"(to),
                     "r"((int)present), "r"(unit.x), "r"(unit.y), "r"(unit.z), "r"(unit.w));
}

// Slots lie in the block's dynamic shared memory.
template <class Slot> DEVICE Slot &ring_slot(int number) {
    extern __shared__ __align__(128) uint4 block_memory[];
    return reinterpret_cast<Slot *>(block_memory)[number];
}

// fill(slot, step) starts the copies of one step.
template <class Slot, int SLOTS, class Fill> struct ring {
    Fill fill;
    int steps, started = 0, next = 0;

    static DEVICE Slot &slot(int number) { return ring_slot<Slot>(number); }

    DEVICE void start(int number) {
        if (started < steps) fill(slot(number), started++);
        asm volatile("cp.async.commit_group;" ::: "memory");
    }

    DEVICE ring(Fill filler, int count) : fill(filler), steps(count) {
#pragma unroll
        for (int number = 0; number < SLOTS - 1; number++) start(number);
    }

    // Waits for this thread's own copies into the next slot, and for any that it started before them.
    DEVICE void await_own_copies() const { asm volatile("cp.async.wait_group %0;" ::"n"(SLOTS - 2) : "memory"); }

    // Every thread has finished with the slot before this one, which is therefore filled again.
    DEVICE Slot &take() {
        await_own_copies();
        __syncthreads();
        int taken = next;
        start(taken ? taken - 1 : SLOTS - 1);
        next = taken + 1 == SLOTS ? 0 : taken + 1;
        return slot(taken);
    }
};

template <class Slot, int SLOTS, class Fill> DEVICE ring<Slot, SLOTS, Fill> start_ring(int steps, Fill fill) {
    static_assert(SLOTS * sizeof(Slot) <= 99 << 10, "consumer cards give a block no more");
    return {fill, steps};
}

} // namespace sm80
