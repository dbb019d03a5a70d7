/* The module vlakern.ranks: MPI's ranks, and a few counters that they share. MPI's own errors end all the ranks. */
#include <lauxlib.h>
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { COUNTERS = 4, LEAVING = COUNTERS, PAUSE_NS = 1000000 };

/* MPI starts once in a process, so this is the process's too. */
static struct {
    bool running, serving;
    int rank, size;
    pthread_t server;
    _Atomic int64_t counters[COUNTERS];
} world;

/* A blocking call would spin, and take a core from the folding. */
static void receive(int64_t *value, int source, MPI_Status *status) {
    for (int arrived = 0; MPI_Iprobe(source, MPI_ANY_TAG, MPI_COMM_WORLD, &arrived, status), !arrived;)
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    MPI_Recv(value, 1, MPI_INT64_T, status->MPI_SOURCE, status->MPI_TAG, MPI_COMM_WORLD, status);
}

/* Rank 0 keeps the counters. MPI_Fetch_and_op would wait for it to end its job, on networks without atomics. */
static void *serve(void *unused) {
    for (int others = world.size - 1; others > 0;) {
        int64_t value;
        MPI_Status status;
        receive(&value, MPI_ANY_SOURCE, &status);
        if (status.MPI_TAG == LEAVING) {
            others--;
            continue;
        }
        value += atomic_fetch_add(&world.counters[status.MPI_TAG], value);
        MPI_Send(&value, 1, MPI_INT64_T, status.MPI_SOURCE, 0, MPI_COMM_WORLD);
    }
    return NULL;
}

/* The others would wait for ever for a rank that has failed. */
static void abort_if_running(void) {
    if (!world.running) return;
    fflush(NULL);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* start() gives the rank and their number, and the rank on this host. Ranks that share a host share its cores. */
static int start(lua_State *L) {
    int provided, started, local_rank, local_size;
    MPI_Initialized(&started);
    if (started) return luaL_error(L, "MPI has been started before");
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    world.running = true;
    atexit(abort_if_running);
    if (provided < MPI_THREAD_SERIALIZED) return luaL_error(L, "this MPI cannot be called from a second thread");
    MPI_Comm host;
    MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world.size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_size(host, &local_size);
    MPI_Comm_free(&host);
    int share = (int)(sysconf(_SC_NPROCESSORS_ONLN) / local_size);
    if (!getenv("OMP_NUM_THREADS") && share < omp_get_max_threads()) omp_set_num_threads(share ? share : 1);
    lua_pushinteger(L, world.rank);
    lua_pushinteger(L, world.size);
    lua_pushinteger(L, local_rank);
    return 3;
}

/* begin(text) waits for all the ranks, opens the counters, and tells whether each gave the same text. */
static int begin(lua_State *L) {
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    luaL_argcheck(L, world.running && !world.serving && length <= INT32_MAX, 1, "it comes once, after start");
    int first_length = (int)length;
    MPI_Bcast(&first_length, 1, MPI_INT, 0, MPI_COMM_WORLD);
    luaL_Buffer first;
    char *bytes = luaL_buffinitsize(L, &first, (size_t)first_length);
    MPI_Bcast(world.rank ? bytes : (char *)text, first_length, MPI_CHAR, 0, MPI_COMM_WORLD);
    luaL_pushresultsize(&first, world.rank ? (size_t)first_length : 0);
    int same = world.rank == 0 || lua_rawequal(L, 1, -1);
    MPI_Allreduce(MPI_IN_PLACE, &same, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (world.rank == 0 && pthread_create(&world.server, NULL, serve, NULL))
        return luaL_error(L, "cannot start a thread");
    world.serving = true;
    lua_pushboolean(L, same);
    return 1;
}

/* The counters are numbered from 1, and start at 0. */
static int counter_at(lua_State *L) {
    lua_Integer counter = luaL_checkinteger(L, 1);
    luaL_argcheck(L, world.serving && counter >= 1 && counter <= COUNTERS, 1, "there is no such counter");
    return (int)counter - 1;
}

/* add(counter, amount) gives its new value. */
static int add(lua_State *L) {
    int counter = counter_at(L);
    int64_t value = luaL_checkinteger(L, 2);
    if (world.rank == 0) value += atomic_fetch_add(&world.counters[counter], value);
    else {
        MPI_Send(&value, 1, MPI_INT64_T, 0, counter, MPI_COMM_WORLD);
        receive(&value, 0, &(MPI_Status){0});
    }
    lua_pushinteger(L, value);
    return 1;
}

static void stop_serving(void) {
    if (world.serving && world.rank == 0) pthread_join(world.server, NULL);
    else if (world.serving) MPI_Send(&(int64_t){0}, 1, MPI_INT64_T, 0, LEAVING, MPI_COMM_WORLD);
    world.serving = false;
}

/* leave(counter) ends this rank's use of them. Rank 0 waits for all, and gets that one's last value; others get 0. */
static int leave(lua_State *L) {
    int counter = counter_at(L);
    stop_serving();
    lua_pushinteger(L, world.counters[counter]);
    return 1;
}

static int finish(lua_State *L) {
    stop_serving();
    if (world.running) MPI_Finalize();
    world.running = false;
    return 0;
}

__attribute__((visibility("default"))) int luaopen_vlakern_ranks(lua_State *L) {
    static const luaL_Reg functions[] = {{"start", start}, {"begin", begin},   {"add", add},
                                         {"leave", leave}, {"finish", finish}, {NULL}};
    luaL_newlib(L, functions);
    return 1;
}
