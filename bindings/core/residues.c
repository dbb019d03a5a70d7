/* The step that an alignment of gigabytes takes for each of its letters. */
#include "binding.h"

static bool is_gap(char letter) { return letter == '-' || letter == '.'; }

/* columns_to_a3m(row, query): of two rows in the same columns, the first as A3M. Where the query has a gap, its
 * residues are insertions. Gives nil if the rows' lengths differ, or it holds what is neither a letter nor a gap. */
static int columns_to_a3m(call *c) {
    enum { LOWER_CASE = 'a' - 'A' };
    size_t length, columns, count = 0;
    const char *row = string_at(c, 1, "row", &length), *query = string_at(c, 2, "query", &columns);
    if (length != columns) return 0;
    luaL_Buffer buffer;
    char *out = luaL_buffinitsize(c->L, &buffer, length);
    for (size_t i = 0; i < length; i++) {
        int small = row[i] | LOWER_CASE;
        if (is_gap(row[i])) {
            if (!is_gap(query[i])) out[count++] = '-';
        } else if (small >= 'a' && small <= 'z') out[count++] = (char)(is_gap(query[i]) ? small : small - LOWER_CASE);
        else return 0;
    }
    luaL_pushresultsize(&buffer, count);
    return 1;
}

const entry residues_functions[] = {{"internal.columns_to_a3m", 2, .run = columns_to_a3m}, {NULL}};
