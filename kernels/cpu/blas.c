/* OpenBLAS, kept within what it can do. Each call takes a buffer from a table of fixed size. It crashes when the table
 * is full, and spins for ever when it cannot map a buffer. So the buffers are made here, and calls wait for a free one.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cpu.h"

/* The table has 50 entries or twice MAX_THREADS. Half are left to the host program. */
enum { BUFFER_BYTES = 129 << 20, LEAST_CALLERS = 25 };

static struct {
    __typeof__(&cblas_sgemm) sgemm;
    __typeof__(&cblas_dgemm) dgemm;
    void *(*take_buffer)(int);
    void (*return_buffer)(void *);
    const char *core_name;
    int most_buffers;
    int buffers;
    sem_t free_buffers;
} blas;

static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static bool has_room_for(size_t buffers) {
    size_t bytes = buffers * BUFFER_BYTES;
    void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && !munmap(room, bytes);
}

/* As it loads, OpenBLAS starts a thread with a buffer for each further core that it sees. So it is shown one. */
static void *open_on_one_core(void) {
    enum { SETS = 8 };
    cpu_set_t allowed[SETS], one[SETS] = {0};
    CPU_SET_S((size_t)sched_getcpu(), sizeof one, one);
    bool narrowed = !sched_getaffinity(0, sizeof allowed, allowed) && !sched_setaffinity(0, sizeof one, one);
    void *library = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_NODELETE);
    if (narrowed) sched_setaffinity(0, sizeof allowed, allowed);
    return library;
}

static const char *load(void) {
    static _Thread_local char failure[300];
    if (blas.core_name) return NULL;
    /* Some builds take a buffer as they load. */
    if (!has_room_for(2)) return VK_NO_ROOM;
    void *library = open_on_one_core();
    if (!library || !dlsym(library, "blas_memory_alloc")) {
        snprintf(failure, sizeof failure, "OpenBLAS did not load: %s", dlerror());
        return failure;
    }
#define FOUND(name) ((__typeof__(&(name)))dlsym(library, #name))
    /* The kernels split products over OpenMP's threads, and OpenBLAS's own would fight those. */
    if (FOUND(openblas_get_parallel)() == OPENBLAS_THREAD) FOUND(openblas_set_num_threads)(1);
    const char *threads = strstr(FOUND(openblas_get_config)(), "MAX_THREADS=");
    blas.most_buffers = (int)vk_max(threads ? strtol(strchr(threads, '=') + 1, NULL, 10) : 0, LEAST_CALLERS);
    blas.sgemm = FOUND(cblas_sgemm);
    blas.dgemm = FOUND(cblas_dgemm);
    *(void **)&blas.take_buffer = dlsym(library, "blas_memory_alloc");
    *(void **)&blas.return_buffer = dlsym(library, "blas_memory_free");
    sem_init(&blas.free_buffers, 0, 0);
    blas.core_name = FOUND(openblas_get_corename)();
    return NULL;
}

/* A signal ends the wait early. */
static void await_buffer(void) {
    while (sem_wait(&blas.free_buffers)) {}
}

/* Buffers are never freed, so under a limit they leave twice their size to the tensors. */
static bool may_add_to(int buffers) { return has_room_for(1 + 2 * (size_t)buffers); }

/* OpenBLAS makes a buffer only when all others are taken, so no call may be running. */
static void add_buffers(int wanted) {
    if (blas.buffers >= wanted || !may_add_to(blas.buffers)) return;
    int count = 0, old = blas.buffers;
    void *taken[wanted];
    for (int i = 0; i < old; i++) await_buffer();
    while (count < wanted && (count < old || may_add_to(count))) taken[count++] = blas.take_buffer(0);
    for (int i = 0; i < count; i++) blas.return_buffer(taken[i]);
    for (int i = 0; i < count; i++) sem_post(&blas.free_buffers);
    blas.buffers = count;
}

bool vk_cpu_prepare_blas(vk_launch *launch) {
    vk_cpu_queue *queue = launch->queue;
    int threads = omp_get_max_threads();
    if (queue->blas_threads >= threads) return true;
    pthread_mutex_lock(&changing);
    launch->error = load();
    /* Contexts on other threads call at the same time. */
    if (!launch->error) add_buffers((int)vk_min(blas.most_buffers, vk_cpu_open_queues * threads));
    if (!launch->error && !blas.buffers) launch->error = VK_NO_ROOM;
    pthread_mutex_unlock(&changing);
    if (!launch->error) queue->blas_threads = threads;
    return !launch->error;
}

const char *vk_cpu_blas_core(void) {
    pthread_mutex_lock(&changing);
    const char *name = load() ? "no OpenBLAS" : blas.core_name;
    pthread_mutex_unlock(&changing);
    return name;
}

#define DEFINE_GEMM(name, real)                                                                                        \
    void vk_cpu_##name(CBLAS_TRANSPOSE a_form, CBLAS_TRANSPOSE b_form, int m, int n, int k, real alpha, const real *a, \
                       int a_line, const real *b, int b_line, real beta, real out[], int out_line) {                   \
        await_buffer();                                                                                                \
        blas.name(CblasRowMajor, a_form, b_form, m, n, k, alpha, a, a_line, b, b_line, beta, out, out_line);           \
        sem_post(&blas.free_buffers);                                                                                  \
    }
DEFINE_GEMM(sgemm, float)
DEFINE_GEMM(dgemm, double)
