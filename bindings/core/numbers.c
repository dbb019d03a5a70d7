/* Long runs of numbers in text, read by rows into a float64 tensor, whatever the process's locale. */
#define _GNU_SOURCE
#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "binding.h"

typedef struct {
    const char *next, *end; /* *end is NUL, as after every Lua string */
    const char *comments;
    bool ignore_rest, met_word, integers;
    char separator;         /* where fields are picked; a space stands for any run of blanks */
    const char *spans_from; /* where set, picked fields are given as their places in this text */
    long long line;
    locale_t locale;
    char problem[240];
} reader;

enum { BAD_ROW = -1 };
#define AMBIGUOUS_COMMA "a comma inside a number is ambiguous: write decimals with a point, and no thousands"

__attribute__((format(printf, 2, 3))) static int reject(reader *r, const char *format, ...) {
    int used = snprintf(r->problem, sizeof r->problem, "line %lld: ", r->line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(r->problem + used, sizeof r->problem - (size_t)used, format, arguments);
    va_end(arguments);
    return BAD_ROW;
}

static bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\v' || c == '\f'; }
static bool is_mark(char c) { return c == ',' || c == ';'; }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool ends_line(const reader *r, const char *p) { return p == r->end || *p == '\n' || *p == '\r'; }
static bool ends_row(const reader *r, const char *p) {
    return !is_digit(*p) && (ends_line(r, p) || (*p && strchr(r->comments, *p)));
}
static bool ends_field(const reader *r, const char *p) { return is_blank(*p) || is_mark(*p) || ends_row(r, p); }

static void skip_line(reader *r) {
    while (!ends_line(r, r->next)) r->next++;
    if (r->next < r->end) r->next += r->next[0] == '\r' && r->next[1] == '\n' ? 2 : 1;
    r->line++;
}

/* Passes comments and empty lines, which spreadsheets save as a run of separators. False at the end of the text. */
static bool find_row(reader *r) {
    for (; r->next < r->end; skip_line(r)) {
        const char *p = r->next;
        while (is_blank(*p) || is_mark(*p)) p++;
        if (!ends_row(r, p)) return true;
    }
    return false;
}

/* Up to 15 digits and a power of ten are both exact, so that one division rounds as strtod does, and far sooner. */
static const char *read_decimal(const reader *r, const char *start, double *value) {
    const char *p = start + (*start == '-');
    double digits = 0, scale = 1;
    int count = 0;
    for (; is_digit(*p) && count <= 15; p++, count++) digits = digits * 10 + (*p - '0');
    if (*p == '.')
        for (p++; is_digit(*p) && count <= 15; p++, count++, scale *= 10) digits = digits * 10 + (*p - '0');
    if (count > 0 && count <= 15 && ends_field(r, p)) {
        *value = (*start == '-' ? -digits : digits) / scale;
        return p;
    }
    char *stop;
    *value = strtod_l(start, &stop, r->locale);
    return stop;
}

static const char *read_integer(const reader *r, const char *start, int64_t *value) {
    char *stop;
    errno = 0;
    *value = strtoll_l(start, &stop, 10, r->locale);
    return errno ? start : stop;
}

static bool read_field(reader *r, void *value) {
    bool quoted = *r->next == '"';
    const char *start = r->next + quoted;
    const char *stop = start;
    if (!ends_field(r, start)) stop = r->integers ? read_integer(r, start, value) : read_decimal(r, start, value);
    if (stop > start && (!quoted || *stop++ == '"') && ends_field(r, stop)) {
        r->next = stop;
        return true;
    }
    char shown[33] = {0};
    for (size_t i = 0; i < sizeof shown - 1 && !ends_field(r, r->next + i); i++)
        shown[i] = (char)(r->next[i] >= ' ' && r->next[i] <= '~' ? r->next[i] : '?');
    reject(r, "'%s' is not %s", shown, r->integers ? "an int64" : "a number");
    r->met_word = true;
    return false;
}

/* Stores the first `room` numbers of the row, and returns how many it holds. */
static int64_t read_row(reader *r, double *values, int64_t room) {
    bool comma_inside = false, other_separator = false;
    int64_t count = 0;
    for (;; count++) {
        const char *gap = r->next;
        int marks = 0;
        bool comma = false;
        for (; is_blank(*r->next) || is_mark(*r->next); r->next++) {
            marks += is_mark(*r->next);
            comma |= *r->next == ',';
        }
        if (ends_row(r, r->next)) break;
        if (count > 0) {
            comma_inside |= comma && r->next == gap + 1 && is_digit(*r->next);
            other_separator |= !comma;
        }
        if (comma_inside && other_separator) return reject(r, AMBIGUOUS_COMMA);
        if (r->ignore_rest && count == room) break;
        if (marks > (count > 0)) return reject(r, "field %lld is empty", (long long)count + 1);
        double value;
        if (!read_field(r, &value)) return BAD_ROW;
        if (count < room) values[count] = value;
    }
    return count;
}

/* A number and its separator take two bytes, which bounds the tensor by the text's size whatever the caller expects. */
static int64_t count_rows(reader r, int64_t columns, int64_t most) {
    int64_t rows = 0, possible = columns ? (r.end - r.next + 1) / 2 / columns : 0;
    for (; rows < most && rows < possible && find_row(&r); skip_line(&r)) rows++;
    return rows;
}

/* NULL with r->problem set for bad text, and without it where memory ran out. */
static vk_tensor *read_rows(vk_context *ctx, reader *r, int64_t columns, int64_t most) {
    const char *rule = columns ? "" : " (every row must be as long as the first)";
    if (!columns && most > 0 && find_row(r)) {
        const char *row = r->next;
        if ((columns = read_row(r, NULL, 0)) == BAD_ROW) return NULL;
        r->next = row;
    }
    int64_t rows = count_rows(*r, columns, most);
    vk_tensor *t = vk_empty(ctx, &(vk_shape){2, {rows, columns}}, VK_FLOAT64, VK_CPU);
    for (int64_t row = 0; t && row < most && find_row(r); row++, skip_line(r)) {
        r->ignore_rest &= row < rows; /* a row that the bound left out is too short, and is only counted */
        int64_t count = row < rows ? read_row(r, (double *)vk_data(t) + row * columns, columns) : read_row(r, NULL, 0);
        if (count == columns) continue;
        if (count != BAD_ROW)
            reject(r, "expected %lld number%s, got %lld%s", (long long)columns, columns == 1 ? "" : "s",
                   (long long)count, rule);
        return NULL;
    }
    return t;
}

/* ---- Rows whose fields may hold any text ---- */

typedef struct {
    const char *start, *stop;
} field;

static bool pads(const reader *r, char c) { return is_blank(c) && (c != r->separator || c == ' '); }
static bool separates(const reader *r, char c) { return r->separator == ' ' ? is_blank(c) : c == r->separator; }

/* A field without its padding and quotes; false after the row's last. Only a blank lets a comment begin. */
static bool next_field(reader *r, bool is_first, field *f) {
    const char *p = r->next;
    if (!is_first && !separates(r, *p)) return false;
    for (p += !is_first; pads(r, *p);) p++;
    if (r->separator == ' ' && ends_row(r, p)) return false;
    bool in_quotes = false;
    for (f->start = p; !ends_line(r, p); p++) {
        if (*p == '"' && *f->start == '"') in_quotes = !in_quotes;
        if (!in_quotes && (separates(r, *p) || (p > f->start && is_blank(p[-1]) && ends_row(r, p)))) break;
    }
    for (f->stop = r->next = p; f->stop > f->start && is_blank(f->stop[-1]);) f->stop--;
    if (f->stop - f->start > 1 && *f->start == '"' && f->stop[-1] == '"') *f = (field){f->start + 1, f->stop - 1};
    return true;
}

typedef struct {
    const int64_t *places; /* for each of the first `last` fields, its column in the result, or -1 */
    int64_t last, columns, least, most;
} picking;

static bool read_picked(reader *r, field f, int64_t number, double *value) {
    if (r->spans_from && f.start < f.stop) {
        int64_t span = (f.start - r->spans_from) * LONGEST_SPAN + (f.stop - f.start);
        memcpy(value, &span, sizeof span);
        if (f.stop - f.start >= LONGEST_SPAN)
            reject(r, "field %lld has %d bytes or more", (long long)number, LONGEST_SPAN);
        return !r->problem[0];
    }
    reader inside = {.next = f.start, .end = f.stop, .comments = "", .integers = r->integers, .locale = r->locale};
    if (f.start < f.stop && read_field(&inside, value) && inside.next == f.stop) return true;
    if (f.start == f.stop) reject(r, "field %lld is empty", (long long)number);
    else if (inside.problem[0]) reject(r, "%s", strchr(inside.problem, '\''));
    else if (*inside.next == ',') reject(r, AMBIGUOUS_COMMA);
    else reject(r, "field %lld is more than one number", (long long)number);
    return false;
}

static bool pick_row(reader *r, const picking *pick, double *values) {
    int64_t count = 0, filled = 0;
    for (field f; next_field(r, count == 0, &f); count++) {
        int64_t place = count < pick->last ? pick->places[count] : -1;
        if (place >= 0 && !read_picked(r, f, count + 1, values + place)) return false;
        if (f.start < f.stop) filled = count + 1;
    }
    if (count < pick->least) reject(r, "expected %lld fields, got %lld", (long long)pick->least, (long long)count);
    if (filled > pick->most) reject(r, "expected %lld fields, got %lld", (long long)pick->most, (long long)filled);
    return !r->problem[0];
}

static vk_tensor *pick_rows(vk_context *ctx, reader *r, const picking *pick, int64_t most) {
    int64_t rows = count_rows(*r, pick->columns, most);
    /* A row that the bound left out is too short: it is read into the spare one, to tell how. */
    vk_tensor *t = vk_empty(ctx, &(vk_shape){2, {rows + 1, pick->columns}},
                            r->integers || r->spans_from ? VK_INT64 : VK_FLOAT64, VK_CPU);
    for (int64_t row = 0; t && row < most && row <= rows && find_row(r); row++, skip_line(r))
        if (!pick_row(r, pick, (double *)vk_data(t) + row * pick->columns)) return NULL;
    return vk_narrow(t, 0, 0, rows);
}

/* split_row(line, separator, comments): its fields as strings, less the empty ones at its end. */
static int split_row(call *c) {
    size_t length;
    const char *line = string_at(c, 1, "line", &length);
    reader r = {line, line + length, string_at(c, 3, "comments", NULL),
                .separator = *string_at(c, 2, "separator", NULL)};
    if (!r.separator) refuse(c, "separator must not be empty");
    lua_createtable(c->L, 4, 0);
    lua_Integer count = 0, filled = 0;
    for (field f; next_field(&r, count == 0, &f); lua_rawseti(c->L, -2, count)) {
        lua_pushlstring(c->L, f.start, (size_t)(f.stop - f.start));
        count++;
        if (f.start < f.stop) filled = count;
    }
    for (; count > filled; lua_rawseti(c->L, -2, count--)) lua_pushnil(c->L);
    return 1;
}

/* Pushes the places of the fields in the list at `index`. */
static picking push_picking(call *c, int index) {
    enum { WIDEST = 1 << 24 };
    luaL_checktype(c->L, index, LUA_TTABLE);
    picking pick = {.columns = (int64_t)lua_rawlen(c->L, index)};
    lua_rawgeti(c->L, index, pick.columns);
    pick.last = integer_at(c, -1, "the last picked field");
    if (pick.last < 1 || pick.last > WIDEST) refuse(c, "picked fields must be from 1 to %d", WIDEST);
    size_t bytes = (size_t)pick.last * sizeof *pick.places;
    int64_t *places = memset(lua_newuserdatauv(c->L, bytes, 0), 0xFF, bytes);
    for (int64_t column = 0, before = 0; column < pick.columns; column++, lua_pop(c->L, 1)) {
        lua_rawgeti(c->L, index, column + 1);
        int64_t number = integer_at(c, -1, "a picked field");
        if (number <= before || number > pick.last) refuse(c, "picked fields must rise");
        places[number - 1] = column;
        before = number;
    }
    pick.places = places;
    return pick;
}

static lua_Integer count_at(call *c, int index, const char *name, lua_Integer least, lua_Integer otherwise) {
    if (lua_isnil(c->L, index)) return otherwise;
    lua_Integer value = integer_at(c, index, name);
    if (value < least) refuse(c, "%s must be at least %I, got %I", name, least, value);
    return value;
}

/* parse_numbers(text, options) gives a [rows, columns] tensor on the CPU, then the byte and the line that follow what
 * it read; or nil, a message that starts with the line, and whether that is about a word. Options:
 *   first, line   the byte at which to start, and that line's number (1 and 1)
 *   rows          stop after this many rows; fewer is no error
 *   columns       what every row must hold (what the first holds)
 *   ignore_rest   with columns: skip whatever follows them on a line
 *   comments      the characters that start a comment ("#")
 *   pick          the rising numbers of the only fields to read; the others may hold any text. With it:
 *   separator     the character between fields (" ")
 *   columns       the fewest fields in a row, and `widest` the most
 *   integers      read exactly, as int64
 *   spans         give each field's place, for hash_words and list_words */
static int parse_numbers(call *c) {
    handle *result = push_handle(c);
    size_t length;
    const char *text = string_at(c, 1, "text", &length);
    int options = OPTIONS(c, 2, "first", "line", "rows", "columns", "ignore_rest", "comments", "pick", "separator",
                          "widest", "integers", "spans");
    picking pick = lua_isnil(c->L, options + 6) ? (picking){0} : push_picking(c, options + 6);
    size_t skipped = (size_t)count_at(c, options, "first", 1, 1) - 1;
    int64_t most = count_at(c, options + 2, "rows", 0, INT64_MAX), columns = count_at(c, options + 3, "columns", 1, 0);
    reader r = {.next = text + (skipped < length ? skipped : length),
                .end = text + length,
                .comments = lua_isnil(c->L, options + 5) ? "#" : string_at(c, options + 5, "comments", NULL),
                .ignore_rest = flag_at(c, options + 4, "ignore_rest") && columns,
                .integers = flag_at(c, options + 9, "integers") && pick.places,
                .spans_from = flag_at(c, options + 10, "spans") ? text : NULL,
                .separator = *(lua_isnil(c->L, options + 7) ? " " : string_at(c, options + 7, "separator", NULL)),
                .line = count_at(c, options + 1, "line", 1, 1)};
    if (!r.separator) refuse(c, "separator must not be empty");
    pick.least = columns > pick.last ? columns : pick.last;
    pick.most = count_at(c, options + 8, "widest", 1, INT64_MAX);
    r.locale = newlocale(LC_ALL_MASK, "C", NULL);
    if (!r.locale) refuse(c, "out of memory");
    bool read = adopt(result, pick.places ? pick_rows(c->ctx, &r, &pick, most) : read_rows(c->ctx, &r, columns, most));
    freelocale(r.locale);
    if (r.problem[0]) {
        lua_pushnil(c->L);
        lua_pushstring(c->L, r.problem);
        lua_pushboolean(c->L, r.met_word);
        return 3;
    }
    if (!read) return FAILED;
    lua_settop(c->L, options - 1);
    lua_pushinteger(c->L, r.next - text + 1);
    lua_pushinteger(c->L, r.line);
    return 3;
}

const entry numbers_functions[] = {
    {"internal.parse_numbers", 2, .run = parse_numbers}, {"internal.split_row", 3, .run = split_row}, {NULL}};
