/* Products: OpenBLAS on one thread for each tile. */
#include <limits.h>

#include "cpu.h"

/* The length of a line in memory, which is a row or else a column. */
static int64_t line_of(const vk_operand *x) { return x->stride[x->stride[2] != 1 ? 2 : 1]; }

static void multiply_tile(const vk_gemm_args *args, int64_t tile, int64_t height, int64_t width) {
    const vk_operand *a = &args->a, *b = &args->b, *out = &args->out;
    int64_t down = vk_ceil_div(args->m, height), across = vk_ceil_div(args->n, width);
    int64_t batch = tile / (down * across), row = tile / across % down * height, column = tile % across * width;
    int m = (int)vk_min(height, args->m - row), n = (int)vk_min(width, args->n - column), k = (int)args->k;
    enum CBLAS_TRANSPOSE a_form = a->stride[2] != 1 ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE b_form = b->stride[2] != 1 ? CblasTrans : CblasNoTrans;
    const void *left = vk_element(a, batch * a->stride[0] + row * a->stride[1]);
    const void *right = vk_element(b, batch * b->stride[0] + column * b->stride[2]);
    void *result = vk_element(out, batch * out->stride[0] + row * out->stride[1] + column);
    if (a->dtype == VK_FLOAT32)
        vk_cpu_sgemm(a_form, b_form, m, n, k, (float)args->alpha, left, (int)line_of(a), right, (int)line_of(b), 0,
                     result, (int)out->stride[1]);
    else
        vk_cpu_dgemm(a_form, b_form, m, n, k, args->alpha, left, (int)line_of(a), right, (int)line_of(b), 0, result,
                     (int)out->stride[1]);
}

static bool is_worth_cutting(int64_t tiles, int64_t side) {
    return tiles < VK_SHARES ? side >= 32 * (tiles + 1) : side > 512 && tiles < VK_SHARES * VK_SHARES;
}

vk_outcome vk_cpu_gemm(vk_launch *launch, const vk_gemm_args *args) {
    int64_t longest = vk_max(vk_max(line_of(&args->a), line_of(&args->b)), vk_max(args->out.stride[1], args->k));
    if (vk_is_half(args->a.dtype) || longest > INT_MAX) return VK_DECLINED;
    if (!vk_cpu_prepare_blas(launch)) return VK_FAILED;

    /* Cuts the longer side, and sparingly, since each tile packs its own copy of both inputs. */
    int64_t height = vk_min(args->m, 1 << 20), width = args->n, tiles = args->batch * vk_ceil_div(args->m, height);
    bool threaded = (double)args->batch * (double)args->m * (double)args->n * (double)args->k > 1 << 20;
    while (threaded && is_worth_cutting(tiles, vk_max(height, width))) {
        if (height >= width) height = vk_ceil_div(height, 2);
        else width = vk_ceil_div(width, 2);
        tiles = args->batch * vk_ceil_div(args->m, height) * vk_ceil_div(args->n, width);
    }
    VK_EACH_TASK(tile, tiles, threaded, multiply_tile(args, tile, height, width));
    return VK_DONE;
}
