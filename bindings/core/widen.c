/* Files' bytes into the machine's order and into the integer sizes that tensors have. */
#include <stdint.h>
#include <string.h>

#include "binding.h"

/* widen(bytes, from, to, signed, big_endian): each item of `from` bytes becomes `to` little-endian bytes. */
static int widen(call *c) {
    size_t length;
    const unsigned char *in = (const unsigned char *)string_at(c, 1, "bytes", &length);
    size_t from = (size_t)integer_at(c, 2, "from"), to = (size_t)integer_at(c, 3, "to");
    bool is_signed = flag_at(c, 4, "signed"), big_endian = flag_at(c, 5, "big_endian");
    if (from < 1 || from > to || to > 8) refuse(c, "needs 1 <= from <= to <= 8");
    size_t count = length / from;
    luaL_Buffer buffer;
    unsigned char *out = (unsigned char *)luaL_buffinitsize(c->L, &buffer, count * to);
    for (size_t item = 0; item < count; item++, in += from, out += to) {
        for (size_t i = 0; i < from; i++) out[i] = in[big_endian ? from - 1 - i : i];
        memset(out + from, is_signed && out[from - 1] >> 7 ? 0xFF : 0, to - from);
    }
    luaL_pushresultsize(&buffer, count * to);
    return 1;
}

const entry widen_functions[] = {{"internal.widen", 5, .run = widen}, {NULL}};
