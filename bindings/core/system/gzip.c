/* Files that may be compressed, through zlib, which passes others on as they are. Failures return nil and a message. */
#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "binding.h"

static void destroy_stream(void *stream) { gzclose_r(stream); }
static const object_type stream_type = {"vlakern.Gzip", "a stream", destroy_stream};

static int open_stream(call *c) {
    void **stream = push_object(c, &stream_type);
    *stream = gzopen(path_at(c, 1), "rbe");
    return *stream ? 1 : luaL_fileresult(c->L, false, NULL);
}

/* gzip_read(stream): the next piece, which is empty at the end. */
static int read_piece(call *c) {
    enum { PIECE = 1 << 18 };
    luaL_Buffer buffer;
    char *place = luaL_buffinitsize(c->L, &buffer, PIECE);
    gzFile stream = object_at(c, 1, "stream", &stream_type);
    int got = gzread(stream, place, PIECE), code;
    gzerror(stream, &code);
    if (code == Z_OK) {
        luaL_pushresultsize(&buffer, (size_t)got);
        return 1;
    }
    const char *reason = code == Z_ERRNO ? strerror(errno) : "the gzip data is damaged or cut short";
    lua_pushnil(c->L);
    lua_pushstring(c->L, reason);
    return 2;
}

const entry gzip_functions[] = {
    {"internal.gzip_open", 1, .run = open_stream}, {"internal.gzip_read", 1, .run = read_piece}, {NULL}};
