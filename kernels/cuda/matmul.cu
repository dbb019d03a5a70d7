// Products, through cuBLAS.
#include <cstdio>

#include "candidates.cuh"

namespace {

// cuBLAS's advice for Hopper. It must be ours for products to be captured.
constexpr size_t WORKSPACE_BYTES = 32 << 20;

cublasStatus_t start_blas(vk_cuda_queue &queue) {
    if (!queue.blas_workspace) queue.blas_workspace = allocate_on(queue, WORKSPACE_BYTES);
    if (!queue.blas_workspace) return CUBLAS_STATUS_ALLOC_FAILED;
    cublasHandle_t blas;
    cublasStatus_t status = cublasCreate(&blas);
    if (status) return status;
    status = cublasSetStream(blas, queue.stream);
    if (!status) status = cublasSetWorkspace(blas, queue.blas_workspace, WORKSPACE_BYTES);
    if (!status) status = cublasSetMathMode(blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (status) cublasDestroy(blas);
    else queue.blas = blas;
    return status;
}

cudaDataType blas_type(vk_dtype dtype) {
    return dtype == VK_FLOAT16    ? CUDA_R_16F
           : dtype == VK_BFLOAT16 ? CUDA_R_16BF
           : dtype == VK_FLOAT32  ? CUDA_R_32F
                                  : CUDA_R_64F;
}

} // namespace

// cuBLAS is column-major, so it computes outᵀ = bᵀ · aᵀ. Half inputs may give a float32 result.
vk_outcome cublas_gemm(vk_launch *launch, const vk_gemm_args &args) {
    vk_cuda_queue &queue = queue_of(launch);
    const vk_operand &a = args.a, &b = args.b, &out = args.out;
    bool a_turned = a.stride[2] != 1, b_turned = b.stride[2] != 1, wide = a.dtype == VK_FLOAT64;
    const float narrow_factors[] = {(float)args.alpha, 0};
    const double wide_factors[] = {args.alpha, 0};
    const void *alpha = wide ? (const void *)wide_factors : narrow_factors;
    const void *beta = wide ? (const void *)(wide_factors + 1) : narrow_factors + 1;
    cublasStatus_t status = queue.blas ? CUBLAS_STATUS_SUCCESS : start_blas(queue);
    if (!status)
        status = cublasGemmStridedBatchedEx_64(
            queue.blas, b_turned ? CUBLAS_OP_T : CUBLAS_OP_N, a_turned ? CUBLAS_OP_T : CUBLAS_OP_N, args.n, args.m,
            args.k, alpha, b.data, blas_type(b.dtype), b.stride[1 + b_turned], b.stride[0], a.data, blas_type(a.dtype),
            a.stride[1 + a_turned], a.stride[0], beta, out.data, blas_type(out.dtype), out.stride[1], out.stride[0],
            args.batch, wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    if (!status) return VK_DONE;
    snprintf(queue.error, sizeof queue.error, "cuBLAS: %s", cublasGetStatusString(status));
    launch->error = status == CUBLAS_STATUS_ALLOC_FAILED || card_is_full() ? VK_NO_ROOM : queue.error;
    return VK_FAILED;
}
