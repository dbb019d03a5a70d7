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

// fill(slot, step) starts the copies of one step. Slots lie in the block's dynamic shared memory.
template <class Slot, int SLOTS, class Fill> struct ring {
    Fill fill;
    int steps, started = 0, next = 0;

    static DEVICE Slot &slot(int number) {
        extern __shared__ uint4 block_memory[];
        return reinterpret_cast<Slot *>(block_memory)[number];
    }

    DEVICE void start(int number) {
        if (started < steps) fill(slot(number), started++);
        asm volatile("cp.async.commit_group;" ::: "memory");
    }

    DEVICE ring(Fill filler, int count) : fill(filler), steps(count) {
#pragma unroll
        for (int number = 0; number < SLOTS - 1; number++) start(number);
    }

    // Every thread has finished with the slot before this one, which is therefore filled again.
    DEVICE const Slot &take() {
        asm volatile("cp.async.wait_group %0;" ::"n"(SLOTS - 2) : "memory");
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
