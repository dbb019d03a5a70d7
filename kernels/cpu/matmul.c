/* Products: OpenBLAS on one thread for each tile. */
#include <cblas.h>
#include <limits.h>

#include "cpu.h"

vk_outcome vk_cpu_gemm(vk_launch *launch, const vk_gemm_args *args) {
    const vk_operand *a = &args->a, *b = &args->b, *out = &args->out;
    bool a_turned = a->stride[2] != 1, b_turned = b->stride[2] != 1;
    int64_t a_line = a->stride[1 + a_turned], b_line = b->stride[1 + b_turned];
    if (vk_is_half(a->dtype) || vk_max(vk_max(a_line, b_line), vk_max(out->stride[1], args->k)) > INT_MAX)
        return VK_DECLINED;

    /* Cuts the longer side until every thread has a tile, since each tile packs its own copy of both inputs. */
    int64_t height = vk_min(args->m, 1 << 20), width = args->n, tiles = args->batch * vk_ceil_div(args->m, height);
    bool threaded = (double)args->batch * (double)args->m * (double)args->n * (double)args->k > 1 << 20;
    while (threaded && tiles < omp_get_max_threads() && vk_max(height, width) >= 32) {
        if (height >= width) height = vk_ceil_div(height, 2);
        else width = vk_ceil_div(width, 2);
        tiles = args->batch * vk_ceil_div(args->m, height) * vk_ceil_div(args->n, width);
    }
    int64_t down = vk_ceil_div(args->m, height), across = vk_ceil_div(args->n, width);
    enum CBLAS_TRANSPOSE a_form = a_turned ? CblasTrans : CblasNoTrans, b_form = b_turned ? CblasTrans : CblasNoTrans;
#pragma omp parallel for if (threaded)
    for (int64_t tile = 0; tile < tiles; tile++) {
        int64_t batch = tile / (down * across), row = tile / across % down * height, column = tile % across * width;
        int m = (int)vk_min(height, args->m - row), n = (int)vk_min(width, args->n - column), k = (int)args->k;
        const void *left = vk_element(a, batch * a->stride[0] + row * a->stride[1]);
        const void *right = vk_element(b, batch * b->stride[0] + column * b->stride[2]);
        void *result = vk_element(out, batch * out->stride[0] + row * out->stride[1] + column);
        if (a->dtype == VK_FLOAT32)
            cblas_sgemm(CblasRowMajor, a_form, b_form, m, n, k, (float)args->alpha, left, (int)a_line, right,
                        (int)b_line, 0, result, (int)out->stride[1]);
        else
            cblas_dgemm(CblasRowMajor, a_form, b_form, m, n, k, args->alpha, left, (int)a_line, right, (int)b_line, 0,
                        result, (int)out->stride[1]);
    }
    return VK_DONE;
}
