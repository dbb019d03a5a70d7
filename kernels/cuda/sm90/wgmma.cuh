// Asynchronous products by a warpgroup (wgmma): sum[64 x N] (+)= a[64 x 16] · b[16 x N], in a half type T.
#pragma once

#include "tiles/fragments.cuh"

namespace sm90 {

// A matrix in shared memory, as wgmma reads it (a matrix descriptor).
struct matrix {
    uint32_t low, high;

    // Swizzled lines of 128 or 64 bytes. Where the lines run along M or N, the next such panel lies `panel_gap` on.
    template <int LINE_BYTES> static DEVICE matrix swizzled(uint32_t address, uint32_t panel_gap = 0) {
        return {address >> 4 | panel_gap << 12, 8 * LINE_BYTES >> 4 | (LINE_BYTES == 128 ? 1U : 2U) << 30};
    }

    // Blocks of 8 rows x 16 bytes, `k_gap` apart along K and `row_gap` along the rows.
    static DEVICE matrix blocked(uint32_t address, uint32_t k_gap, uint32_t row_gap) {
        return {address >> 4 | k_gap << 12, row_gap >> 4};
    }

    // The shuffle keeps the compiler from working the address out anew at each use.
    DEVICE matrix kept() const { return {__shfl_sync(ALL_LANES, low, 0), high}; }

    DEVICE matrix operator+(uint32_t bytes) const { return {low + (bytes >> 4), high}; }
    DEVICE uint64_t descriptor() const { return (uint64_t)high << 32 | low; }
};

// Whether an operand's lines run along K, or across it.
enum lines { ALONG_K, ACROSS_K };

// Comes between other instructions' use of registers and the products that use them.
DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most PENDING committed batches are unfinished.
template <int PENDING = 0> DEVICE void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// clang-format off
#define NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_20 NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19"
#define NAMES_32 NAMES_20 ", %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64 NAMES_32 \
    ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
    ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_128 NAMES_64 \
    ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
    ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95" \
    ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
    ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_4(i) "+f"(sum[i]), "+f"(sum[i + 1]), "+f"(sum[i + 2]), "+f"(sum[i + 3])
#define SUMS_8(i) SUMS_4(i), SUMS_4(i + 4)
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_20(i) SUMS_16(i), SUMS_4(i + 16)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define SUMS_128(i) SUMS_64(i), SUMS_64(i + 64)

#define ISSUE(TYPE, N, SUMS, OPERANDS, ...)                                                                            \
    asm volatile("{ .reg .pred adding; setp.ne.b32 adding, %" #SUMS ", 0;"                                             \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE " {" NAMES_##SUMS "}, " OPERANDS "; }"\
                 : SUMS_##SUMS(0) : "r"((int)adding), "l"(b.descriptor()), "n"((int)LINES), __VA_ARGS__)

#define ISSUE_FOR_T(...) if constexpr (is_float16<T>) ISSUE("f16", __VA_ARGS__); else ISSUE("bf16", __VA_ARGS__)

// `a` is four fragment words or a matrix. The last arguments number the operands that follow the sums.
#define DEFINE_PRODUCTS(N, SUMS, B, TURNED, A0, A1, A2, A3)                                                            \
    template <class T, lines LINES = ALONG_K>                                                                          \
    DEVICE void multiply(float (&sum)[SUMS], const uint32_t *a, matrix b, bool adding = true) {                        \
        ISSUE_FOR_T(N, SUMS, "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B ", adding, 1, 1, %" #TURNED,             \
                    "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));                                                       \
    }                                                                                                                  \
    template <class T, lines LINES = ALONG_K>                                                                          \
    DEVICE void multiply(float (&sum)[SUMS], matrix a, matrix b, bool adding = true) {                                 \
        ISSUE_FOR_T(N, SUMS, "%" #A0 ", %" #B ", adding, 1, 1, %" #TURNED ", %" #TURNED, "l"(a.descriptor()));         \
    }

DEFINE_PRODUCTS(16, 8, 9, 10, 11, 12, 13, 14)
DEFINE_PRODUCTS(40, 20, 21, 22, 23, 24, 25, 26)
DEFINE_PRODUCTS(64, 32, 33, 34, 35, 36, 37, 38)
DEFINE_PRODUCTS(128, 64, 65, 66, 67, 68, 69, 70)
DEFINE_PRODUCTS(256, 128, 129, 130, 131, 132, 133, 134)
// clang-format on

} // namespace sm90
