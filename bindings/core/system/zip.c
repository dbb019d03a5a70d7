/* Zip archives, through libzip. Failures return nil and a message. */
#include <zip.h>

#include "binding.h"

static void destroy_archive(void *archive) { zip_discard(archive); }
static void destroy_member(void *file) { zip_fclose(file); }
static const object_type archive_type = {"vlakern.Zip", "a zip archive", destroy_archive};
static const object_type member_type = {"vlakern.ZipMember", "a zip member", destroy_member};

static int push_failure(call *c, const char *reason) {
    lua_pushnil(c->L);
    lua_pushstring(c->L, reason);
    return 2;
}

/* NULL, with the failure pushed, where it cannot be opened. */
static void **push_archive(call *c, int flags) {
    void **archive = push_object(c, &archive_type);
    int code;
    *archive = zip_open(path_at(c, 1), flags, &code);
    if (*archive) return archive;
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    push_failure(c, zip_error_strerror(&error));
    zip_error_fini(&error);
    return NULL;
}

/* zip_open(path): the archive, and the list of its members as {name, size, packed_size}. */
static int open_archive(call *c) {
    void **owner = push_archive(c, ZIP_RDONLY);
    if (!owner) return 2;
    zip_t *archive = *owner;
    lua_newtable(c->L);
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        zip_stat_t about;
        if (zip_stat_index(archive, (zip_uint64_t)i, 0, &about)) return push_failure(c, zip_strerror(archive));
        lua_createtable(c->L, 0, 3);
        lua_pushstring(c->L, about.name);
        lua_setfield(c->L, -2, "name");
        lua_pushinteger(c->L, (lua_Integer)about.size);
        lua_setfield(c->L, -2, "size");
        lua_pushinteger(c->L, (lua_Integer)about.comp_size);
        lua_setfield(c->L, -2, "packed_size");
        lua_rawseti(c->L, -2, i + 1);
    }
    return 2;
}

/* zip_member(archive, position): a stream for zip_read. */
static int open_member(call *c) {
    void **file = push_object(c, &member_type);
    zip_t *archive = object_at(c, 1, "archive", &archive_type);
    *file = zip_fopen_index(archive, (zip_uint64_t)position_at(c, 2, "position"), 0);
    return *file ? 1 : push_failure(c, zip_strerror(archive));
}

/* zip_read(member, most): memory grows only as bytes arrive, whatever size the archive declares. */
static int read_member(call *c) {
    enum { PIECE = 1 << 20 };
    lua_Integer left = integer_at(c, 2, "count");
    luaL_Buffer buffer;
    luaL_buffinit(c->L, &buffer);
    for (zip_int64_t got = 1; left > 0 && got > 0; left -= got) {
        size_t wanted = left < PIECE ? (size_t)left : PIECE;
        char *place = luaL_prepbuffsize(&buffer, wanted);
        zip_file_t *file = object_at(c, 1, "member", &member_type);
        got = zip_fread(file, place, wanted);
        if (got < 0) return push_failure(c, zip_file_strerror(file));
        luaL_addsize(&buffer, (size_t)got);
    }
    luaL_pushresult(&buffer);
    return 1;
}

/* zip_tensor(member, shape, dtype): the next bytes, read straight into a CPU tensor. */
static int read_tensor(call *c) {
    enum { PIECE = 1 << 18 }; /* still in the cache when its checksum is taken */
    const vk_tensor *t = push_unread_tensor(c);
    if (!t) return FAILED;
    zip_file_t *file = object_at(c, 1, "member", &member_type);
    for (size_t done = 0, count = vk_byte_count(t); done < count;) {
        zip_int64_t got = zip_fread(file, (char *)vk_data(t) + done, count - done < PIECE ? count - done : PIECE);
        if (got <= 0) return got ? push_failure(c, zip_file_strerror(file)) : 0;
        done += (size_t)got;
    }
    return 1;
}

/* zip_write(path, {name, bytes, name, bytes, ...}): stored and dated 1 January 1980, as NumPy's savez
 * does, so that equal contents make equal files. */
static int write_archive(call *c) {
    enum { FIRST_DOS_DATE = 1 << 5 | 1 };
    lua_State *L = c->L;
    luaL_checktype(L, 2, LUA_TTABLE);
    void **archive = push_archive(c, ZIP_CREATE | ZIP_TRUNCATE);
    if (!archive) return 2;
    lua_toclose(L, -1);
    for (lua_Integer i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i += 2, lua_pop(L, 2)) {
        lua_rawgeti(L, 2, i + 1);
        size_t length;
        const char *name = path_at(c, -2), *bytes = string_at(c, -1, "bytes", &length);
        zip_source_t *source = zip_source_buffer(*archive, bytes, length, 0);
        zip_int64_t index = source ? zip_file_add(*archive, name, source, ZIP_FL_ENC_UTF_8) : -1;
        if (index < 0) zip_source_free(source);
        if (index < 0 || zip_set_file_compression(*archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) ||
            zip_file_set_dostime(*archive, (zip_uint64_t)index, 0, FIRST_DOS_DATE, 0))
            return push_failure(c, zip_strerror(*archive));
    }
    if (zip_close(*archive)) return push_failure(c, zip_strerror(*archive));
    *archive = NULL;
    lua_pushboolean(L, true);
    return 1;
}

const entry zip_functions[] = {
    {"internal.zip_open", 1, .run = open_archive},   {"internal.zip_member", 2, .run = open_member},
    {"internal.zip_read", 2, .run = read_member},    {"internal.zip_tensor", 3, .run = read_tensor},
    {"internal.zip_write", 2, .run = write_archive}, {NULL}};
