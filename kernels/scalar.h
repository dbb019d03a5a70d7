/* The elementwise ops. One row gives an op's enum, name, type rule and formula, for C and for CUDA.
 * A formula sees its operands a, b and c in the compute type `value`: float, double or int64_t. */
#ifndef VK_SCALAR_H
#define VK_SCALAR_H

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define VK_INLINE static __host__ __device__ __forceinline__
#else
#define VK_INLINE static inline
#endif

/* Type rules. Operands promote to one type, which is also the result's unless the rule says otherwise. */
typedef enum {
    VK_RULE_ANY,
    VK_RULE_NUMERIC, /* refuses bool */
    VK_RULE_FLOAT,   /* integers and bool become float32 */
    VK_RULE_TEST,    /* the result is bool */
    VK_RULE_SELECT   /* a is a condition, and takes no part in the promotion */
} vk_type_rule;

#define VK_IF_INTEGERS_ANY(code) code
#define VK_IF_INTEGERS_NUMERIC(code) code
#define VK_IF_INTEGERS_FLOAT(code)
#define VK_IF_INTEGERS_TEST(code) code
#define VK_IF_INTEGERS_SELECT(code) code

#define VK_INTEGRAL ((value)0.5 == 0)
/* Both propagate NaN. */
#define VK_LARGER(x, y) ((x) > (y) || (x) != (x) ? (x) : (y))
#define VK_SMALLER(x, y) ((x) < (y) || (x) != (x) ? (x) : (y))

/* clang-format off */
#define VK_OPS(X) \
    X(copy,        1, ANY,     a) \
    X(neg,         1, NUMERIC, -a) \
    X(abs,         1, NUMERIC, a <= 0 ? 0 - a : a) \
    X(sign,        1, NUMERIC, (a > 0) - (a < 0)) \
    X(square,      1, NUMERIC, a * a) \
    X(relu,        1, NUMERIC, a < 0 ? 0 : a) \
    X(floor,       1, NUMERIC, VK_INTEGRAL ? a : (value)floor(a)) \
    X(ceil,        1, NUMERIC, VK_INTEGRAL ? a : (value)ceil(a)) \
    X(round,       1, NUMERIC, VK_INTEGRAL ? a : (value)rint(a)) \
    X(trunc,       1, NUMERIC, VK_INTEGRAL ? a : (value)trunc(a)) \
    X(reciprocal,  1, FLOAT,   1 / a) \
    X(sqrt,        1, FLOAT,   sqrt(a)) \
    X(rsqrt,       1, FLOAT,   1 / sqrt(a)) \
    X(exp,         1, FLOAT,   exp(a)) \
    X(log,         1, FLOAT,   log(a)) \
    X(expm1,       1, FLOAT,   expm1(a)) \
    X(log1p,       1, FLOAT,   log1p(a)) \
    X(log2,        1, FLOAT,   log2(a)) \
    X(log10,       1, FLOAT,   log10(a)) \
    X(erf,         1, FLOAT,   erf(a)) \
    X(sin,         1, FLOAT,   sin(a)) \
    X(cos,         1, FLOAT,   cos(a)) \
    X(tan,         1, FLOAT,   tan(a)) \
    X(asin,        1, FLOAT,   asin(a)) \
    X(acos,        1, FLOAT,   acos(a)) \
    X(atan,        1, FLOAT,   atan(a)) \
    X(tanh,        1, FLOAT,   tanh(a)) \
    X(sigmoid,     1, FLOAT,   1 / (1 + exp(-a))) \
    X(silu,        1, FLOAT,   a / (1 + exp(-a))) \
    X(elu,         1, FLOAT,   a > 0 ? a : expm1(a)) \
    X(gelu,        1, FLOAT,   a * (value)0.5 * (1 + erf(a * (value)0.7071067811865476))) \
    X(softplus,    1, FLOAT,   (a > 0 ? a : 0) + log1p(exp(-fabs(a)))) \
    X(isinf,       1, TEST,    a == a && a - a != 0) \
    X(isnan,       1, TEST,    a != a) \
    X(isfinite,    1, TEST,    a - a == 0) \
    X(logical_not, 1, TEST,    a == 0) \
    X(add,         2, ANY,     a + b) \
    X(sub,         2, NUMERIC, a - b) \
    X(mul,         2, ANY,     a * b) \
    X(div,         2, FLOAT,   a / b) \
    X(floor_divide, 2, NUMERIC, VK_INTEGRAL ? (value)vk_whole_quotient((int64_t)a, (int64_t)b) \
                                            : (value)vk_real_quotient(a, b)) \
    X(remainder,   2, NUMERIC, VK_INTEGRAL ? (value)vk_whole_remainder((int64_t)a, (int64_t)b) \
                                           : (value)vk_real_remainder(a, b)) \
    X(pow,         2, NUMERIC, VK_INTEGRAL ? (value)vk_whole_power((int64_t)a, (int64_t)b) : (value)pow(a, b)) \
    X(atan2,       2, FLOAT,   atan2(a, b)) \
    X(maximum,     2, ANY,     VK_LARGER(a, b)) \
    X(minimum,     2, ANY,     VK_SMALLER(a, b)) \
    X(eq,          2, TEST,    a == b) \
    X(ne,          2, TEST,    a != b) \
    X(lt,          2, TEST,    a < b) \
    X(le,          2, TEST,    a <= b) \
    X(gt,          2, TEST,    a > b) \
    X(ge,          2, TEST,    a >= b) \
    X(logical_and, 2, TEST,    a != 0 && b != 0) \
    X(logical_or,  2, TEST,    a != 0 || b != 0) \
    X(logical_xor, 2, TEST,    (a != 0) != (b != 0)) \
    X(leaky_relu,  2, FLOAT,   a < 0 ? a * b : a) \
    X(clamp,       3, NUMERIC, VK_SMALLER(VK_LARGER(a, b), c)) \
    X(where,       3, SELECT,  a != 0 ? b : c)
/* clang-format on */

#define VK_OP_ENUM(name, arity, rule, formula) VK_OP_##name,
typedef enum { VK_OPS(VK_OP_ENUM) VK_OP_COUNT } vk_op;

/* Wraps on overflow; a negative exponent truncates toward zero. */
VK_INLINE int64_t vk_whole_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, square *= square)
        if (rest & 1) result *= square;
    return (int64_t)result;
}

/* Division that rounds down, and its remainder, which has the divisor's sign. Integers divided by 0 give 0. */
VK_INLINE int64_t vk_whole_quotient(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return (int64_t)((uint64_t)a * (uint64_t)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

VK_INLINE int64_t vk_whole_remainder(int64_t a, int64_t b) {
    return b ? (int64_t)((uint64_t)a - (uint64_t)vk_whole_quotient(a, b) * (uint64_t)b) : 0;
}

VK_INLINE double vk_real_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* floor(a / b) would be one too large where the quotient rounds up to a whole number, as 1 / 0.1 does. */
VK_INLINE double vk_real_quotient(double a, double b) {
    double rest = fmod(a, b);
    return b == 0 ? a / b : rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
}

/* C leaves NaN and out-of-range conversions undefined; both devices give 0 and the nearest integer. */
VK_INLINE int64_t vk_truncate(double x) {
    return x != x ? 0 : x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

#endif
