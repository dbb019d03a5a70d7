// Tensor-core fragments, on sm_80 and newer. A warp holds 16 rows. Lane 4r + q has rows r and r + 8, and of each
// 8 columns those at 2q and 2q + 1: four floats in an accumulator, or two packed words in an operand.
#pragma once

#include "cuda.cuh"

constexpr float LOG2_E = 1.44269504F;

template <class T> constexpr bool is_float16 = std::is_same_v<T, half>;

DEVICE uint32_t shared_address(const void *pointer) { return (uint32_t)__cvta_generic_to_shared(pointer); }

// Keeps the compiler from moving the work on these registers across this point.
template <int N> DEVICE void pin(float (&values)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+f"(values[i])::"memory");
}

template <int N> DEVICE void pin(uint32_t (&words)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+r"(words[i])::"memory");
}

// The compiler would otherwise work an address out again at each use, in tens of instructions and behind a branch.
template <class Address> DEVICE Address kept(Address address) {
    if constexpr (std::is_pointer_v<Address>) asm volatile("" : "+l"(address));
    else asm volatile("" : "+r"(address));
    return address;
}

// Ends a cvt to two float16, which saturate. CUDA 12.0 lacks the modifier for that.
#if CUDART_VERSION >= 12010
#define TO_FINITE_PAIR ".satfinite.f16x2.f32 %0, %1, %2;"
#else
#define TO_FINITE_PAIR                                                           \
    ".f16x2.f32 %0, %1, %2; { .reg .b32 most, least; mov.b32 most, 0x7BFF7BFF; " \
    "mov.b32 least, 0xFBFFFBFF; min.NaN.f16x2 %0, %0, most; max.NaN.f16x2 %0, %0, least; }"
#endif

template <class T> DEVICE uint32_t pack_pair(float low, float high) {
    uint32_t word;
    if constexpr (is_float16<T>) asm("cvt.rn" TO_FINITE_PAIR : "=r"(word) : "f"(high), "f"(low));
    else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

template <class T> DEVICE uint32_t pack_rectified(float low, float high) {
    uint32_t word;
    if constexpr (is_float16<T>) asm("cvt.rn.relu" TO_FINITE_PAIR : "=r"(word) : "f"(high), "f"(low));
    else asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

template <class T> DEVICE float2 unpack_pair(uint32_t word) {
    if constexpr (is_float16<T>) return __half22float2(*reinterpret_cast<half2 *>(&word));
    else return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000)};
}

template <class T> DEVICE uint32_t larger_pair(uint32_t a, uint32_t b) {
    if constexpr (is_float16<T>) asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else asm("max.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

DEVICE float larger_or_nan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

DEVICE float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float sigmoid(float x) { return __fdividef(1, 1 + quick_exp2(-LOG2_E * x)); }

// For bfloat16, one special-function instruction in place of two. It is within 3e-4, a tenth of that type's step.
template <class T> DEVICE float sigmoid_for(float x) {
    if (is_float16<T>) return sigmoid(x);
    asm("tanh.approx.f32 %0, %1;" : "=f"(x) : "f"(0.5F * x));
    return 0.5F * x + 0.5F;
}

// Over the four lanes that share a row.
DEVICE float row_sum(float x) {
    x += __shfl_xor_sync(ALL_LANES, x, 1);
    return x + __shfl_xor_sync(ALL_LANES, x, 2);
}

DEVICE float row_max(float x) {
    x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 1));
    return fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 2));
}

// Four 8 x 8 matrices (ldmatrix). Lane 8m + r gives the address of row r of matrix m.
template <bool TRANSPOSE = false> DEVICE void load_matrices(uint32_t *to, uint32_t address) {
    if constexpr (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
}

// sum[16 x 8] += a[16 x 16] · b[16 x 8]
template <class T> DEVICE void multiply_add(float *sum, const uint32_t *a, const uint32_t *b) {
#define MMA(type)                                                                                                    \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
        "{%0, %1, %2, %3};"                                                                                          \
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                                     \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (is_float16<T>) MMA("f16");
    else MMA("bf16");
#undef MMA
}
