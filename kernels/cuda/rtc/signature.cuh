// The mangled name of vlakern::describe<decltype(&kernel)>::name lists the kernel's parameters
// as the compiler sees them, after macros, typedefs and templates. bindings/vlakern/workbench/signature.lua reads it.
#pragma once

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace vlakern {

enum { other, boolean, signed_integer, unsigned_integer, real, float16, bfloat16 };
enum { by_value, reads, writes };

// A vector type, such as float4, is known by its elements.
template <int kind_, int bytes_> struct made_of { static constexpr int kind = kind_, bytes = bytes_; };
template <class Type> struct element : made_of<other, 0> {};

#define VLAKERN_ELEMENT(Type, kind, bytes) \
    template <> struct element<Type> : made_of<kind, bytes> {};
#define VLAKERN_VECTORS(Type, vector, kind)        \
    VLAKERN_ELEMENT(Type, kind, sizeof(Type))      \
    VLAKERN_ELEMENT(vector##2, kind, sizeof(Type)) \
    VLAKERN_ELEMENT(vector##3, kind, sizeof(Type)) \
    VLAKERN_ELEMENT(vector##4, kind, sizeof(Type))

VLAKERN_ELEMENT(bool, boolean, 1)
VLAKERN_ELEMENT(char, signed_integer, 1)
VLAKERN_VECTORS(signed char, char, signed_integer)
VLAKERN_VECTORS(short, short, signed_integer)
VLAKERN_VECTORS(int, int, signed_integer)
VLAKERN_VECTORS(long, long, signed_integer)
VLAKERN_VECTORS(long long, longlong, signed_integer)
VLAKERN_VECTORS(unsigned char, uchar, unsigned_integer)
VLAKERN_VECTORS(unsigned short, ushort, unsigned_integer)
VLAKERN_VECTORS(unsigned, uint, unsigned_integer)
VLAKERN_VECTORS(unsigned long, ulong, unsigned_integer)
VLAKERN_VECTORS(unsigned long long, ulonglong, unsigned_integer)
VLAKERN_VECTORS(float, float, real)
VLAKERN_VECTORS(double, double, real)
VLAKERN_ELEMENT(__half, float16, 2)
VLAKERN_ELEMENT(__half2, float16, 2)
VLAKERN_ELEMENT(__nv_bfloat16, bfloat16, 2)
VLAKERN_ELEMENT(__nv_bfloat162, bfloat16, 2)

template <class Type> constexpr int alignment = alignof(Type);
template <> constexpr int alignment<void> = 1;

// One number: the access, the kind, the element's bytes, and in the lowest three digits the alignment.
constexpr int pack(int access, int kind, int bytes, int align) {
    return ((access * 10 + kind) * 10 + bytes) * 1000 + align;
}

template <class Type>
constexpr int code = pack(by_value, sizeof(Type) == element<Type>::bytes ? element<Type>::kind : other,
                          element<Type>::bytes, 0);
template <class Type>
constexpr int code<Type *> = pack(writes, element<Type>::kind, element<Type>::bytes, alignment<Type>);
template <class Type> constexpr int code<const Type *> = code<Type *> - pack(writes - reads, 0, 0, 0);
template <class Type> constexpr int code<volatile Type *> = code<Type *>;
template <class Type> constexpr int code<const volatile Type *> = code<const Type *>;

template <int... codes> __global__ void signature() {}

template <class Kernel> struct describe;
template <class... Parameters> struct describe<void (*)(Parameters...)> {
    static constexpr auto name = &signature<code<Parameters>...>;
};

} // namespace vlakern
