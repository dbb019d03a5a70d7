// Linear layers for any card and width: one pass for the norm, cuBLAS, and one pass for all that follows.
#include "layers.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int64_t PRODUCT_BYTES = 64 << 20;

// Threads go along the rows of a planar result, and otherwise along the channels.
__global__ void __launch_bounds__(THREADS)
    finish_rows(const __grid_constant__ vk_linear_args args, const __grid_constant__ vk_operand product) {
    const vk_packed_layer &layer = args.layer;
    uint32_t packs = vk_ceil_div(layer.outputs, VK_PACK), task = blockIdx.x * THREADS + threadIdx.x;
    uint32_t together = is_planar(args.out) ? WARP : 1;
    uint32_t row = task / together / packs * together + task % together, first = task / together % packs * VK_PACK;
    uint32_t outer = row / (uint32_t)args.inner, inner = row % (uint32_t)args.inner;
    if (outer >= args.outer) return;
    auto projected = [&](uint32_t column) {
        channels y = row_view(product, outer, inner).load(column, layer.packed_outputs);
        channels bias = load_pack<VK_PACK>(static_cast<const float *>(layer.bias) + column);
        for (int i = 0; i < VK_PACK; i++) y.item[i] += bias.item[i];
        return y;
    };
    bool gated = vk_is_gated(layer.activation);
    channels y = projected(gated ? 2 * first + VK_PACK : first);
    activate(y.item, layer.activation);
    if (gated) {
        channels values = projected(2 * first);
        for (int i = 0; i < VK_PACK; i++) y.item[i] *= values.item[i];
    }
    if (args.scale.data) {
        float scale = static_cast<const float *>(args.scale.data)[row_view(args.scale, outer, inner).offset];
        for (float &x : y.item) x = scale == 0 ? 0 : x * scale;
    }
    if (args.gate.data) {
        channels gate = row_view(args.gate, outer, inner).load(first, layer.outputs);
        for (int i = 0; i < VK_PACK; i++) y.item[i] *= sigmoid(gate.item[i]);
    }
    if (args.residual.data) {
        channels residual = row_view(args.residual, outer, inner).load(first, layer.outputs);
        for (int i = 0; i < VK_PACK; i++) y.item[i] += residual.item[i];
    }
    row_view(args.out, outer, inner).store(first, layer.outputs, y);
}

bool blas_can_read(const vk_linear_args &args) {
    const vk_operand &x = args.x;
    return is_planar(x) ? x.stride[2] >= args.inner : x.stride[2] == 1 && x.stride[1] >= args.layer.inputs;
}

// `staged` takes x where it must be normalized or made dense; it is null otherwise.
vk_outcome run_chunk(vk_launch *launch, const vk_linear_args &args, void *staged, vk_operand product) {
    const vk_packed_layer &layer = args.layer;
    vk_operand x = staged ? dense_rows(staged, args.x.dtype, args.inner, layer.packed_inputs) : args.x;
    vk_outcome outcome = VK_DONE;
    if (has_norm(layer)) outcome = normalize_inputs(launch, args, x);
    else if (staged) {
        vk_map_args copy = {VK_OP_copy, 1, VK_FLOAT32, {3, {args.outer, args.inner, layer.inputs}}, x, {args.x}};
        outcome = vk_cuda_map(launch, &copy);
    }
    bool one_matrix = x.stride[2] == 1 && x.stride[0] == args.inner * x.stride[1];
    vk_operand weight = {const_cast<void *>(layer.weight), x.dtype, {0, 1, layer.packed_inputs}};
    int64_t batch = one_matrix ? 1 : args.outer, rows = args.outer * args.inner;
    vk_gemm_args gemm = {batch, rows / batch, layer.packed_outputs, layer.inputs, 1, x, weight, product};
    if (outcome == VK_DONE) outcome = vk_cuda_gemm(launch, &gemm);
    if (outcome != VK_DONE) return outcome;
    int64_t tasks = vk_round_up(rows, WARP) * vk_ceil_div(layer.outputs, VK_PACK);
    return run_kernel(launch, finish_rows, {blocks_for(tasks, THREADS), THREADS}, args, product);
}

vk_linear_args chunk_of(vk_linear_args args, int64_t outer, int64_t outers, int64_t inner, int64_t inners) {
    args.outer = vk_min(outers, args.outer - outer);
    args.inner = vk_min(inners, args.inner - inner);
    for (vk_operand *t : {&args.x, &args.out, &args.scale, &args.gate, &args.residual})
        if (t->data) t->data = (char *)t->data + (outer * t->stride[0] + inner * t->stride[1]) * vk_item_size(t->dtype);
    return args;
}

} // namespace

vk_outcome cublas_linear(vk_launch *launch, const vk_linear_args &args) {
    const vk_packed_layer &layer = args.layer;
    // A product can pass float16's range and come back into it when it is scaled.
    vk_dtype dtype = args.x.dtype, product_type = dtype == VK_FLOAT16 ? VK_FLOAT32 : dtype;
    int64_t row_bytes = vk_max(layer.packed_inputs, layer.packed_outputs) * vk_item_size(product_type);
    if (dtype == VK_FLOAT64 || args.gate_layer.weight || row_bytes > PRODUCT_BYTES) return VK_DECLINED;
    int64_t most = PRODUCT_BYTES / row_bytes;
    int64_t inners = vk_min(args.inner, most), outers = vk_min(args.outer, most / inners);
    bool staging = has_norm(layer) || !blas_can_read(args);
    void *staged = vk_take_scratch(launch, staging ? outers * inners * layer.packed_inputs : 0, vk_item_size(dtype));
    void *product = vk_take_scratch(launch, outers * inners * layer.packed_outputs, vk_item_size(product_type));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    vk_outcome outcome = VK_DONE;
    for (int64_t outer = 0; outer < args.outer; outer += outers)
        for (int64_t inner = 0; inner < args.inner && outcome == VK_DONE; inner += inners) {
            vk_linear_args chunk = chunk_of(args, outer, outers, inner, inners);
            outcome = run_chunk(launch, chunk, staging ? staged : nullptr,
                                dense_rows(product, product_type, chunk.inner, layer.packed_outputs));
        }
    return outcome;
}
