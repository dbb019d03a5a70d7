/* What the CPU kernels share. */
#ifndef VK_CPU_H
#define VK_CPU_H

#include <cblas.h>
#include <omp.h>
#include <string.h>

#include "backend.h"

#ifdef __x86_64__
/* One binary serves every x86 processor at its own vector width. The levels add fused multiply-adds and narrow
 * integers, but GCC can choose by them only from version 12. clang needs these names to differ between files. */
#if __GNUC__ >= 12
#define VK_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VK_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#endif
/* glibc has vector versions of these, but declares them only under -ffast-math. */
#pragma omp declare simd notinbranch
float expf(float);
#pragma omp declare simd notinbranch
float logf(float);
#if __GLIBC__ == 2 && __GLIBC_MINOR__ >= 35
#define VK_HAS_VECTOR_FORM(name) _Pragma("omp declare simd notinbranch") float name(float)
VK_HAS_VECTOR_FORM(sinf);
VK_HAS_VECTOR_FORM(cosf);
VK_HAS_VECTOR_FORM(tanhf);
VK_HAS_VECTOR_FORM(erff);
VK_HAS_VECTOR_FORM(log1pf);
#endif
#else
#define VK_VECTORIZED
#endif

enum {
    VK_RUN = 512, /* elements that a kernel converts and works on at a time */
    /* A product's rounding depends on how it is cut, so that follows its shape and not the number of threads. */
    VK_SHARES = 16,
    VK_WORTH_THREADS = 1 << 15 /* below this many elements, waking threads costs more than it saves */
};

/* Runs `statement` for each `task` below `count`. OpenMP's own `if` would cost a small op a system call. */
#define VK_EACH_TASK(task, count, threaded, statement)                                                         \
    if (threaded) {                                                                                            \
        _Pragma("omp parallel for schedule(guided)") for (int64_t task = 0; task < (count); task++) statement; \
    } else                                                                                                     \
        for (int64_t task = 0; task < (count); task++) statement

typedef struct {
    char name[128];
    vk_fault fault;
    int blas_threads; /* for how many OpenBLAS has been prepared */
} vk_cpu_queue;

extern _Atomic int vk_cpu_open_queues;

#define VK_DECLARE_CPU_KERNEL(name) vk_outcome vk_cpu_##name(vk_launch *launch, const vk_##name##_args *args);
VK_KERNELS(VK_DECLARE_CPU_KERNEL)

static inline char *vk_element(const vk_operand *operand, int64_t offset) {
    return (char *)operand->data + offset * vk_item_size(operand->dtype);
}

/* The offset of position `index`, counted row-major over the first `rank` axes. */
static inline int64_t vk_offset_of(const vk_operand *operand, const int64_t *size, int rank, int64_t index) {
    int64_t offset = 0;
    for (int axis = rank - 1; axis > 0; index /= size[axis--]) offset += index % size[axis] * operand->stride[axis];
    return rank ? offset + index * operand->stride[0] : 0;
}

/* ---- convert.c: runs of any type, to and from a compute type ---- */

void vk_cpu_load(vk_dtype compute, void *to, const vk_operand *from, int64_t offset, int64_t stride, int64_t count);
void vk_cpu_store(vk_dtype compute, const void *from, const vk_operand *to, int64_t offset, int64_t stride,
                  int64_t count);
/* As vk_cpu_load, but returns the operand's own memory where that needs no conversion. */
const void *vk_cpu_read(vk_dtype compute, void *buffer, const vk_operand *from, int64_t offset, int64_t stride,
                        int64_t count);

/* A matrix inside an operand. */
typedef struct {
    const vk_operand *operand;
    int64_t offset, row_stride, column_stride, rows, columns;
} vk_cpu_tile;

/* These walk the operand along whichever axis is faster. The store saturates float16, in `from` too. */
void vk_cpu_load_tile(float *to, int64_t pitch, vk_cpu_tile from);
void vk_cpu_store_tile(float *from, int64_t pitch, vk_cpu_tile to);

/* ---- blas.c ---- */

/* Must come before a kernel's products, outside its threads. False sets the launch's error. */
bool vk_cpu_prepare_blas(vk_launch *launch);
/* CBLAS's, row-major. Any number of threads may call them. */
void vk_cpu_sgemm(CBLAS_TRANSPOSE a_form, CBLAS_TRANSPOSE b_form, int m, int n, int k, float alpha, const float *a,
                  int a_line, const float *b, int b_line, float beta, float *out, int out_line);
void vk_cpu_dgemm(CBLAS_TRANSPOSE a_form, CBLAS_TRANSPOSE b_form, int m, int n, int k, double alpha, const double *a,
                  int a_line, const double *b, int b_line, double beta, double *out, int out_line);
/* The processor, as OpenBLAS names it. */
const char *vk_cpu_blas_core(void);

/* ---- transpose.c ---- */

/* Does a map that only copies between two orders of axes, and returns false for any other. */
bool vk_cpu_copy_transposed(const vk_map_args *args);

/* ---- Formulas ---- */

/* exp for the fused kernels: inlined, and within 2e-7 of it. Gives 0 below -87, and stays finite above 88. */
static inline float vk_quick_exp(float x) {
    float bounded = x < -87 ? -87 : x > 88 ? 88 : x;
    float shifted = bounded * 1.44269504F + 0x1.8p23F, whole = shifted - 0x1.8p23F;
    float r = bounded - whole * 0.693359375F + whole * 2.12194440e-4F;
    float series =
        1 + r * (1 + r * (1 / 2.0F + r * (1 / 6.0F + r * (1 / 24.0F + r * (1 / 120.0F + r * (1 / 720.0F))))));
    uint32_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return x < -87 ? 0 : series * power;
}

static inline float vk_quick_sigmoid(float x) { return 1 / (1 + vk_quick_exp(-x)); }

#endif
