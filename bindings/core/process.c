/* What the commands need of their own process. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "binding.h"

static int stderr_is_terminal(call *c) {
    lua_pushboolean(c->L, isatty(STDERR_FILENO));
    return 1;
}

static void check_output(int status, void *name) {
    const char *reason = fflush(stdout) ? strerror(errno) : "the disk may be full";
    if (status || !ferror(stdout)) return;
    fprintf(stderr, "%s: the output could not be written: %s\n", (const char *)name, reason);
    fflush(NULL);
    _exit(1);
}

/* guard_output(name): print ignores a failed write. From now on, one turns the exit status 0 into a failure. */
static int guard_output(call *c) {
    static char name[64];
    if (!*name) on_exit(check_output, name);
    snprintf(name, sizeof name, "%s", string_at(c, 1, "name", NULL));
    return 0;
}

/* replace_process(words): becomes that program, which so gets this process's signals. It returns only a failure. */
static int replace_process(call *c) {
    lua_State *L = c->L;
    size_t count = lua_rawlen(L, 1);
    const char **words = lua_newuserdatauv(L, (count + 1) * sizeof *words, 0);
    for (size_t i = 0; i <= count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 1, (lua_Integer)i + 1);
        words[i] = lua_tostring(L, -1);
    }
    execvp(words[0], (char *const *)words);
    return luaL_fileresult(L, false, words[0]);
}

const entry process_functions[] = {{"internal.stderr_is_terminal", 0, .run = stderr_is_terminal},
                                   {"internal.guard_output", 1, .run = guard_output},
                                   {"internal.replace_process", 1, .run = replace_process},
                                   {NULL}};
