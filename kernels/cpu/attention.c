/* Attention in float. A task is one head and one block of queries, over a group of rows that may share its bias. */
#include <float.h>

#include "cpu.h"

enum { ROWS_PER_TASK = 8, SCORES_PER_BLOCK = 1 << 15, LONGEST = 1 << 24 };

typedef struct {
    float *q, *k, *v, *mixed, *scores, *bias, *mask, *totals;
} workspace;

typedef struct {
    int64_t outer, row, head, first_query, queries;
} block;

/* Replaces a query's scores by their exponentials, less the largest, and returns the sum. */
VK_VECTORIZED static float exponentiate(float *scores, const float *bias, const float *mask, int64_t keys) {
    float top = -FLT_MAX;
    double total = 0;
    for (int64_t i = 0; bias && i < keys; i++) scores[i] += bias[i];
    for (int64_t i = 0; mask && i < keys; i++) scores[i] = mask[i] != 0 ? scores[i] : (float)VK_MASKED_SCORE;
#pragma omp simd reduction(max : top)
    for (int64_t i = 0; i < keys; i++) top = scores[i] > top ? scores[i] : top;
    for (int64_t first = 0; first < keys; first += VK_RUN) {
        float part = 0;
        int64_t end = vk_min(first + VK_RUN, keys);
#pragma omp simd reduction(+ : part)
        for (int64_t i = first; i < end; i++) {
            scores[i] = vk_quick_exp(scores[i] - top);
            part += scores[i];
        }
        total += part;
    }
    return (float)total;
}

VK_VECTORIZED static void finish_queries(float *mixed, const float *totals, const float *gate, int64_t queries,
                                         int64_t width) {
    for (int64_t query = 0; query < queries; query++)
        for (int64_t i = 0; i < width; i++) mixed[query * width + i] /= totals[query] == 0 ? 1 : totals[query];
    for (int64_t i = 0; gate && i < queries * width; i++) mixed[i] *= vk_quick_sigmoid(gate[i]);
}

static vk_cpu_tile head_tile(const vk_operand *x, block at, int64_t first, int64_t count, int64_t width) {
    int64_t offset = at.outer * x->stride[0] + at.row * x->stride[1] + first * x->stride[2] + at.head * x->stride[3];
    return (vk_cpu_tile){x, offset, x->stride[2], 1, count, width};
}

static void attend(const vk_attention_args *args, const workspace *w, block at, bool has_bias_loaded) {
    const vk_operand *bias = &args->bias, *mask = &args->mask;
    int64_t hidden_from_last = args->causal ? args->queries - at.first_query - at.queries : 0;
    int queries = (int)at.queries, keys = (int)(args->keys - hidden_from_last), width = (int)args->width;
    block key_head = {at.outer, at.row, at.head / (args->heads / args->key_heads)};
    vk_cpu_load_tile(w->q, width, head_tile(&args->q, at, at.first_query, queries, width));
    vk_cpu_load_tile(w->k, width, head_tile(&args->k, key_head, 0, keys, width));
    vk_cpu_load_tile(w->v, width, head_tile(&args->v, key_head, 0, keys, width));
    if (bias->data && !has_bias_loaded) {
        int64_t offset = at.outer * bias->stride[0] + at.row * bias->stride[1] + at.head * bias->stride[2] +
                         at.first_query * bias->stride[3];
        vk_cpu_load_tile(w->bias, keys, (vk_cpu_tile){bias, offset, bias->stride[3], bias->stride[4], queries, keys});
    }
    if (mask->data)
        vk_cpu_load(VK_FLOAT32, w->mask, mask, at.outer * mask->stride[0] + at.row * mask->stride[1], mask->stride[2],
                    keys);

    vk_cpu_sgemm(CblasNoTrans, CblasTrans, queries, keys, width, (float)args->scale, w->q, width, w->k, width, 0,
                 w->scores, keys);
    for (int64_t query = 0; query < queries; query++) {
        float *scores = w->scores + query * keys;
        int64_t hidden = args->causal ? queries - 1 - query : 0;
        w->totals[query] = exponentiate(scores, bias->data ? w->bias + query * keys : NULL, mask->data ? w->mask : NULL,
                                        keys - hidden);
        memset(scores + keys - hidden, 0, (size_t)hidden * sizeof *scores);
    }
    vk_cpu_sgemm(CblasNoTrans, CblasNoTrans, queries, width, keys, 1, w->scores, keys, w->v, width, 0, w->mixed, width);

    float *gate = args->gate.data ? w->q : NULL;
    if (gate) vk_cpu_load_tile(gate, width, head_tile(&args->gate, at, at.first_query, queries, width));
    finish_queries(w->mixed, w->totals, gate, queries, width);
    vk_cpu_store_tile(w->mixed, width, head_tile(&args->out, at, at.first_query, queries, width));
}

static workspace take_workspace(vk_launch *launch, const vk_attention_args *args, int64_t queries) {
    workspace w;
    w.q = vk_take_scratch(launch, queries * args->width, sizeof(float));
    w.k = vk_take_scratch(launch, args->keys * args->width, sizeof(float));
    w.v = vk_take_scratch(launch, args->keys * args->width, sizeof(float));
    w.mixed = vk_take_scratch(launch, queries * args->width, sizeof(float));
    w.scores = vk_take_scratch(launch, queries * args->keys, sizeof(float));
    w.bias = vk_take_scratch(launch, queries * args->keys, sizeof(float));
    w.mask = vk_take_scratch(launch, args->keys, sizeof(float));
    w.totals = vk_take_scratch(launch, queries, sizeof(float));
    return w;
}

vk_outcome vk_cpu_attention(vk_launch *launch, const vk_attention_args *args) {
    if (args->q.dtype == VK_FLOAT64 || args->keys > LONGEST || args->width > LONGEST) return VK_DECLINED;
    if (!vk_cpu_prepare_blas(launch)) return VK_FAILED;
    int64_t height = vk_min(args->queries, vk_max(SCORES_PER_BLOCK / args->keys, 32));
    int64_t blocks = vk_ceil_div(args->queries, height), groups = vk_ceil_div(args->inner, ROWS_PER_TASK);
    int64_t tasks = args->outer * groups * args->heads * blocks;
    int threads = (int)vk_min(omp_get_max_threads(), tasks);
    workspace spaces[threads];
    for (int thread = 0; thread < threads; thread++) spaces[thread] = take_workspace(launch, args, height);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t task = 0; task < tasks; task++) {
        int64_t group = task / blocks / args->heads, first_row = group % groups * ROWS_PER_TASK,
                first = task % blocks * height;
        block at = {group / groups, first_row, task / blocks % args->heads, first,
                    vk_min(height, args->queries - first)};
        for (; at.row < vk_min(first_row + ROWS_PER_TASK, args->inner); at.row++)
            attend(args, &spaces[omp_get_thread_num()], at, at.row > first_row && args->bias.stride[1] == 0);
    }
    return VK_DONE;
}
