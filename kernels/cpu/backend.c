/* The CPU's table, and its memory. */
#define _GNU_SOURCE
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cpu.h"

static const char *vk_cpu_open(void **queue) {
    vk_cpu_queue *state = calloc(1, sizeof *state);
    if (!state) return "out of memory";
    /* The kernels split products over OpenMP's threads, and OpenBLAS's own would fight those. */
    if (openblas_get_parallel() == OPENBLAS_THREAD) openblas_set_num_threads(1);
    snprintf(state->name, sizeof state->name, "%s, %d threads", openblas_get_corename(), omp_get_max_threads());
    *queue = state;
    return NULL;
}

static const char *vk_cpu_describe(void *queue) { return ((vk_cpu_queue *)queue)->name; }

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

#define vk_cpu_close free
#define vk_cpu_download vk_cpu_upload
#define ENTRY(name) .name = vk_cpu_##name,
#define FUSED_KERNELS(X) X(layer_norm) X(linear) X(attention) X(outer_linear)

const vk_backend vk_cpu_backend = {VK_SERVICES(ENTRY) VK_REQUIRED_KERNELS(ENTRY) FUSED_KERNELS(ENTRY)};
