// What the kernels of vk.fuse are made of. A kernel defines RANK, OPERANDS, NUMBERS, WIDTH, GROUPS, THREADS and the
// type `position`, and then has a line for each step. A thread takes GROUPS groups, each of WIDTH neighbours.
#include "scalar.h"

#define DEVICE __device__ __forceinline__
#define FOR_EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; i++)

constexpr int CHUNK = GROUPS * WIDTH;

// ---- Elements. Every step rounds to its tensor's type, so a fused function gives what its ops would. ----

struct bool_t {
    uint8_t byte;
};
struct float16_t {
    uint16_t bits;
};
struct bfloat16_t {
    uint16_t bits;
};
// Between steps a bfloat16 stays in the high half of a float, where it costs nothing to widen.
struct held_bfloat16 {
    unsigned bits;

    held_bfloat16() = default;
    DEVICE held_bfloat16(bfloat16_t x) : bits((unsigned)x.bits << 16) {}
    DEVICE operator bfloat16_t() const { return {(uint16_t)(bits >> 16)}; }
};
using float32_t = float;
using float64_t = double;

template <class T> DEVICE T widen(T x) { return x; }
DEVICE int widen(bool_t x) { return x.byte != 0; }
DEVICE float widen(held_bfloat16 x) { return __uint_as_float(x.bits); }
DEVICE float widen(float16_t x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

DEVICE int64_t whole_part(int64_t x) { return x; }
DEVICE int64_t whole_part(double x) { return vk_truncate(x); }
DEVICE int64_t whole_part(float x) { return vk_truncate(x); }

template <class T, class Value> DEVICE void narrow(T &to, Value x) { to = (T)whole_part(x); }
template <class Value> DEVICE void narrow(float &to, Value x) { to = (float)x; }
template <class Value> DEVICE void narrow(double &to, Value x) { to = (double)x; }
template <class Value> DEVICE void narrow(bool_t &to, Value x) { to.byte = x != 0; }
// The conversions of pairs run on faster units than the single ones.
template <class Value> DEVICE void narrow(float16_t &to, Value x) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"((float)x));
    to.bits = (uint16_t)pair;
}
template <class Value> DEVICE void narrow(held_bfloat16 &to, Value x) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(to.bits) : "f"((float)x), "f"(0.0f));
}

// ---- Memory ----

struct operand {
    void *data;
    int64_t stride[RANK];
};

struct parameters {
    int64_t groups, size[RANK]; // the last size counts groups
    operand operands[OPERANDS];
    uint64_t numbers[NUMBERS];
};

// Threads past the end repeat the last group. That is harmless, as no result shares memory with an input.
struct places {
    position index[GROUPS][RANK];

    DEVICE explicit places(const parameters &p) {
        FOR_EACH(group, GROUPS) {
            position rest =
                min(((position)blockIdx.x * GROUPS + group) * THREADS + threadIdx.x, (position)p.groups - 1);
            FOR_EACH(back, RANK - 1) {
                position size = (position)p.size[RANK - 1 - back];
                index[group][RANK - 1 - back] = rest % size;
                rest /= size;
            }
            index[group][0] = rest;
            index[group][RANK - 1] *= WIDTH;
        }
    }

    template <class T> DEVICE T *address(const operand &of, int group) const {
        T *at = static_cast<T *>(of.data);
        FOR_EACH(axis, RANK) at += index[group][axis] * of.stride[axis];
        return at;
    }
};

// How a group's elements lie in an operand.
enum access { packed, repeated, spaced };

// Groups move as integers: the compiler would copy structs one member at a time.
template <int BYTES> struct word_of;
template <> struct word_of<1> { using type = uint8_t; };
template <> struct word_of<2> { using type = uint16_t; };
template <> struct word_of<4> { using type = uint32_t; };
template <> struct word_of<8> { using type = uint2; };
template <> struct word_of<16> { using type = uint4; };

template <class T> union packed_group {
    typename word_of<sizeof(T) * WIDTH>::type word;
    T item[WIDTH];
};

template <class T> struct chunk { T item[CHUNK]; };
template <> struct chunk<bfloat16_t> { held_bfloat16 item[CHUNK]; };

template <class T, access ACCESS> DEVICE chunk<T> load(const operand &from, const places &at) {
    chunk<T> x;
    FOR_EACH(group, GROUPS) {
        const T *first = at.address<T>(from, group);
        if constexpr (ACCESS == packed) {
            packed_group<T> read;
            read.word = __ldg(reinterpret_cast<const decltype(read.word) *>(first));
            FOR_EACH(i, WIDTH) x.item[group * WIDTH + i] = read.item[i];
        } else {
            FOR_EACH(i, WIDTH) x.item[group * WIDTH + i] = first[ACCESS == repeated ? 0 : i * from.stride[RANK - 1]];
        }
    }
    return x;
}

template <access ACCESS, class T> DEVICE void store(const operand &to, const places &at, const chunk<T> &x) {
    FOR_EACH(group, GROUPS) {
        T *first = at.address<T>(to, group);
        if constexpr (ACCESS == packed) {
            packed_group<T> written;
            FOR_EACH(i, WIDTH) written.item[i] = x.item[group * WIDTH + i];
            *reinterpret_cast<decltype(written.word) *>(first) = written.word;
        } else {
            FOR_EACH(i, WIDTH) first[i * to.stride[RANK - 1]] = x.item[group * WIDTH + i];
        }
    }
}

template <class T> DEVICE chunk<T> number(uint64_t bits) {
    chunk<T> x;
    FOR_EACH(i, CHUNK) memcpy(&x.item[i], &bits, sizeof(T));
    return x;
}

// ---- Ops ----

// The formulas name these in branches that integers never take; NVRTC has no overloads that would let them compile.
DEVICE int64_t floor(int64_t x) { return x; }
DEVICE int64_t ceil(int64_t x) { return x; }
DEVICE int64_t rint(int64_t x) { return x; }
DEVICE int64_t trunc(int64_t x) { return x; }
DEVICE int64_t pow(int64_t base, int64_t exponent) { return vk_whole_power(base, exponent); }

#define DEFINE_OP(name, arity, rule, formula)                                                                         \
    struct op_##name {                                                                                                \
        template <class value> static DEVICE value of(value a, value b = 0, value c = 0) { return (value)(formula); } \
    };
VK_OPS(DEFINE_OP)

template <class Op, class Value, class Result, class... T> DEVICE chunk<Result> apply(const chunk<T> &...in) {
    chunk<Result> x;
    FOR_EACH(i, CHUNK) narrow(x.item[i], Op::of((Value)widen(in.item[i])...));
    return x;
}
