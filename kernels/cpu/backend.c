/* The CPU's table, and its memory. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cpu.h"

_Atomic int vk_cpu_open_queues;

/* A forked child would wait for ever for its parent's threads. Once they are ended, both sides start their own. */
static void end_threads(void) { omp_pause_resource_all(omp_pause_soft); }
static void end_threads_at_fork(void) { pthread_atfork(end_threads, NULL, NULL); }

/* OpenMP ends the process when it cannot start a thread. Under ulimit -v or -d, threads may have a quarter. */
static void fit_threads_to(int resource) {
    enum { MALLOC_ARENA = 64 << 20 };
    struct rlimit limit;
    pthread_attr_t usual;
    size_t stack;
    if (getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY || pthread_getattr_default_np(&usual)) return;
    pthread_attr_getstacksize(&usual, &stack);
    pthread_attr_destroy(&usual);
    omp_set_num_threads((int)vk_min(omp_get_max_threads(), 1 + (int64_t)(limit.rlim_cur / 4 / (stack + MALLOC_ARENA))));
}

static const char *vk_cpu_open(void **queue, int card) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *queue = calloc(1, sizeof(vk_cpu_queue));
    if (!*queue) return "out of memory";
    pthread_once(&once, end_threads_at_fork);
    fit_threads_to(RLIMIT_AS);
    fit_threads_to(RLIMIT_DATA);
    vk_cpu_open_queues++;
    return NULL;
}

static void vk_cpu_close(void *queue) {
    vk_cpu_open_queues--;
    free(queue);
}

static const char *vk_cpu_describe(void *queue) {
    vk_cpu_queue *state = queue;
    snprintf(state->name, sizeof state->name, "%s, %d threads", vk_cpu_blas_core(), omp_get_max_threads());
    return state->name;
}

/* The machine's memory or, in a container, its share. The file holds "max" where there is no limit. */
static size_t vk_cpu_capacity(void *queue) {
    size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE), share = 0;
    char text[32];
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "r");
    if (file && fgets(text, sizeof text, file)) share = strtoull(text, NULL, 10);
    if (file) fclose(file);
    return share && share < machine ? share : machine;
}

static void *vk_cpu_allocate(void *queue, size_t bytes) {
    enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };
    bool huge = bytes >= (size_t)2 * HUGE_PAGE;
    void *block;
    if (posix_memalign(&block, huge ? HUGE_PAGE : CACHE_LINE, bytes)) return NULL;
    if (huge) madvise(block, bytes, MADV_HUGEPAGE);
    return block;
}

static void vk_cpu_release(void *queue, void *block) { free(block); }

static void vk_cpu_poison(void *queue, void *block, size_t bytes) { memset(block, 0xFF, bytes); }

static const char *vk_cpu_upload(void *queue, void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    return NULL;
}

static const char *vk_cpu_synchronize(void *queue) { return NULL; }

static vk_fault vk_cpu_take_fault(void *queue) {
    vk_cpu_queue *state = queue;
    vk_fault fault = state->fault;
    state->fault.op_name = NULL;
    return fault;
}

static const char *vk_cpu_stamp(void *queue, bool lead_in, vk_stamp *stamp) {
    stamp->seconds = omp_get_wtime();
    return NULL;
}

static const char *vk_cpu_elapsed(void *queue, vk_stamp from, vk_stamp to, double *seconds) {
    *seconds = to.seconds - from.seconds;
    return NULL;
}

static void vk_cpu_drop_stamp(void *queue, vk_stamp stamp) {}

#define vk_cpu_download vk_cpu_upload
#define ENTRY(name) .name = vk_cpu_##name,
#define FUSED_KERNELS(X) X(layer_norm) X(linear) X(chain) X(attention) X(outer_linear)

const vk_backend vk_cpu_backend = {VK_SERVICES(ENTRY) VK_REQUIRED_KERNELS(ENTRY) FUSED_KERNELS(ENTRY)};
