/* LZF, in which PCD files are compressed. A control byte below 32 is followed by that many literal bytes and one more.
 * Any other holds a length in 3 bits (7: add the next byte) and, with one more byte, how far back to copy it from. */
#include <stdint.h>
#include <string.h>

#include "binding.h"

enum { LONGEST_RUN = 32, LONGEST_COPY = 7 + 255 + 2, FARTHEST = 1 << 13, HASH_BITS = 13 };

/* lzf_expand(bytes, size): nil unless they expand to just that size. */
static int expand(call *c) {
    size_t length, size = (size_t)integer_at(c, 2, "size"), done = 0;
    const uint8_t *in = (const uint8_t *)string_at(c, 1, "bytes", &length), *end = in + length;
    if (size > length * (LONGEST_COPY / 3)) return 0;
    luaL_Buffer buffer;
    char *out = luaL_buffinitsize(c->L, &buffer, size);
    while (in < end) {
        size_t control = *in++;
        if (control < LONGEST_RUN) {
            size_t count = control + 1;
            if (count > (size_t)(end - in) || count > size - done) return 0;
            memcpy(out + done, in, count);
            in += count;
            done += count;
            continue;
        }
        size_t count = (control >> 5) + 2;
        if (control >> 5 == 7 && in < end) count += *in++;
        if (in == end) return 0;
        size_t back = ((control & 31) << 8 | *in++) + 1;
        if (back > done || count > size - done) return 0;
        for (; count > 0; count--, done++) out[done] = out[done - back];
    }
    if (done < size) return 0;
    luaL_pushresultsize(&buffer, size);
    return 1;
}

static void add_literals(luaL_Buffer *out, const char *bytes, size_t count) {
    for (size_t run; count > 0; bytes += run, count -= run) {
        run = count < LONGEST_RUN ? count : LONGEST_RUN;
        luaL_addchar(out, (char)(run - 1));
        luaL_addlstring(out, bytes, run);
    }
}

static int compress(call *c) {
    size_t length, written = 0, last_seen[1 << HASH_BITS] = {0};
    const char *in = string_at(c, 1, "bytes", &length);
    luaL_Buffer out;
    luaL_buffinit(c->L, &out);
    for (size_t at = 0; at + 3 <= length;) {
        uint32_t three = 0;
        memcpy(&three, in + at, 3);
        size_t *seen = &last_seen[three * 2654435761u >> (32 - HASH_BITS)], back = at - *seen, count = 0;
        *seen = at;
        if (back > 0 && back <= FARTHEST)
            while (count < LONGEST_COPY && at + count < length && in[at + count] == in[at + count - back]) count++;
        if (count < 3) {
            at++;
            continue;
        }
        add_literals(&out, in + written, at - written);
        luaL_addchar(&out, (char)((count < 9 ? count - 2 : 7) << 5 | (back - 1) >> 8));
        if (count >= 9) luaL_addchar(&out, (char)(count - 9));
        luaL_addchar(&out, (char)(back - 1));
        written = at += count;
    }
    add_literals(&out, in + written, length - written);
    luaL_pushresult(&out);
    return 1;
}

const entry lzf_functions[] = {
    {"internal.lzf_expand", 2, .run = expand}, {"internal.lzf_compress", 1, .run = compress}, {NULL}};
