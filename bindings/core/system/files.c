/* What files need beyond Lua's io and os. Failures return nil and a message, as theirs do. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binding.h"

/* Pushes the name at the end of a chain of links, where no file need be yet. The caller has ruled out a loop. */
static const char *push_link_end(lua_State *L, const char *path) {
    char next[PATH_MAX];
    const char *name = lua_pushstring(L, path);
    for (ssize_t length; (length = readlink(name, next, sizeof next)) > 0; name = lua_tostring(L, -1)) {
        const char *slash = next[0] == '/' ? NULL : strrchr(name, '/');
        lua_pushlstring(L, name, slash ? (size_t)(slash + 1 - name) : 0);
        lua_pushlstring(L, next, (size_t)length);
        lua_concat(L, 2);
        lua_remove(L, -2);
    }
    return name;
}

/* create_draft(path, guard): a new empty file beside the one that `path` leads to, and that one's name. A device or a
 * pipe cannot be replaced, and so is its own draft. A new file's name also goes into the table `guard`, since Ctrl-C
 * raises its error before the caller has the results. */
static int create_draft(call *c) {
    lua_State *L = c->L;
    const char *path = path_at(c, 1);
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT) return luaL_fileresult(L, false, NULL);
    if (exists && S_ISDIR(old.st_mode)) {
        errno = EISDIR;
        return luaL_fileresult(L, false, NULL);
    }
    if (exists && !S_ISREG(old.st_mode)) {
        lua_pushvalue(L, 1);
        return 2;
    }
    char resolved[PATH_MAX];
    if (exists && (access(path, W_OK) || !realpath(path, resolved))) return luaL_fileresult(L, false, NULL);
    const char *target = exists ? resolved : push_link_end(L, path);
    int draft = -1;
    for (int attempt = 0; draft < 0; attempt++) {
        const char *name = lua_pushfstring(L, "%s.%d-%d.tmp", target, (int)getpid(), attempt);
        draft = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? S_IRUSR | S_IWUSR : DEFFILEMODE);
        if (draft < 0 && errno != EEXIST) return luaL_fileresult(L, false, NULL);
        if (draft < 0) lua_pop(L, 1);
    }
    if (exists) fchmod(draft, old.st_mode & ACCESSPERMS);
    close(draft);
    lua_pushvalue(L, -1);
    lua_setfield(L, 2, "draft");
    lua_pushstring(L, target);
    return 2;
}

/* sync_file(path): some file systems report a full disk only now. */
static int sync_file(call *c) {
    int file = open(path_at(c, 1), O_WRONLY | O_CLOEXEC);
    if (file < 0) return luaL_fileresult(c->L, false, NULL);
    int failure = fsync(file) ? errno : 0;
    close(file);
    errno = failure;
    return luaL_fileresult(c->L, !failure, NULL);
}

/* file_tensor(file, shape, dtype): the next bytes of an open Lua file, read straight into a CPU tensor. */
static int read_tensor(call *c) {
    const vk_tensor *t = push_unread_tensor(c);
    if (!t) return FAILED;
    luaL_Stream *stream = luaL_checkudata(c->L, 1, LUA_FILEHANDLE);
    if (!stream->closef) refuse(c, "the file is closed");
    if (fread(vk_data(t), 1, vk_byte_count(t), stream->f) == vk_byte_count(t)) return 1;
    return ferror(stream->f) ? luaL_fileresult(c->L, false, NULL) : 0;
}

static int same_file(call *c) {
    struct stat a, b;
    bool both_exist = stat(path_at(c, 1), &a) == 0 && stat(path_at(c, 2), &b) == 0;
    lua_pushboolean(c->L, both_exist && a.st_dev == b.st_dev && a.st_ino == b.st_ino);
    return 1;
}

/* make_folder(path, private): one that is already there is no failure. */
static int make_folder(call *c) {
    bool made = mkdir(path_at(c, 1), flag_at(c, 2, "private") ? S_IRWXU : ACCESSPERMS) == 0;
    return luaL_fileresult(c->L, made || errno == EEXIST, NULL);
}

const entry files_functions[] = {
    {"internal.same_file", 2, .run = same_file},     {"internal.create_draft", 2, .run = create_draft},
    {"internal.file_tensor", 3, .run = read_tensor}, {"internal.sync_file", 1, .run = sync_file},
    {"internal.make_folder", 2, .run = make_folder}, {NULL}};
