/* host_states THREADS STATES SOURCE: each thread runs SOURCE in that many Lua states, one after another.
 * The chunk is given the thread's number and the state's. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 8 };

typedef struct {
    pthread_t thread;
    long number, states;
    const char *source;
    int status;
} worker;

static void *run_states(void *argument) {
    worker *w = argument;
    for (long state = 1; state <= w->states && w->status == LUA_OK; state++) {
        lua_State *L = luaL_newstate();
        if (!L) abort();
        luaL_openlibs(L);
        w->status = luaL_loadstring(L, w->source);
        lua_pushinteger(L, w->number);
        lua_pushinteger(L, state);
        if (w->status == LUA_OK) w->status = lua_pcall(L, 2, 0, 0);
        else lua_pop(L, 2);
        if (w->status != LUA_OK) fprintf(stderr, "%s\n", lua_tostring(L, -1));
        lua_close(L);
    }
    return NULL;
}

int main(int count, char **words) {
    long threads = count == 4 ? strtol(words[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS) return 2;
    worker workers[MOST_THREADS];
    for (long i = 0; i < threads; i++) {
        workers[i] = (worker){.number = i + 1, .states = strtol(words[2], NULL, 10), .source = words[3]};
        if (pthread_create(&workers[i].thread, NULL, run_states, &workers[i])) abort();
    }
    int status = 0;
    for (long i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        status |= workers[i].status;
    }
    return status;
}
