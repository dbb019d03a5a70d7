// One context's state on the GPU.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>

#include "backend.h"

struct vk_cuda_recording;

// The names of users' kernels that may still be running, for the error that one of them could cause.
struct kernel_names {
    char text[200];
    void add(const char *names);
};

struct vk_cuda_queue {
    int card;
    cudaStream_t stream;
    cudaStream_t allocations; // a stream of their own, so that they can be made while `stream` is being captured
    cublasHandle_t blas;      // null until the first product
    void *blas_workspace;
    int multiprocessors;
    int architecture;     // 80, 90, ...
    int shared_limit;     // the most shared memory that a block can ask for, in bytes
    bool can_start_early; // whether the code that runs on this card was compiled with await_earlier_kernels
    size_t capacity;
    bool shares_host_memory;      // then the page cache counts as used, and the free figure says little
    vk_fault *fault;              // host memory that kernels can write
    int *fault_claim;             // device memory; the first kernel to meet a bad index sets it
    int *answer;                  // host memory, for a kernel that the host waits for
    vk_cuda_recording *recording; // while `stream` is being captured
    kernel_names suspects;
    vk_cuda_queue *next_idle;
    char name[256], error[400];
};

// CUDA's current card belongs to the thread, and starts as 0.
inline thread_local bool left_first_card = false;

// Every entry of the table comes through here, which makes the queue's card the current one.
static inline vk_cuda_queue &as_queue(void *state) {
    vk_cuda_queue &queue = *static_cast<vk_cuda_queue *>(state);
    if (queue.card || left_first_card) cudaSetDevice(queue.card);
    left_first_card = queue.card != 0;
    return queue;
}
static inline vk_cuda_queue &queue_of(const vk_launch *launch) { return as_queue(launch->queue); }

// Null for success; else text that lasts until the queue's next error.
const char *explain(vk_cuda_queue &queue, cudaError_t status);
// Code is loaded on first use, and where it does not fit, the status need not say so.
bool card_is_full();
void *allocate_on(vk_cuda_queue &queue, size_t bytes);

// ---- recording.cu ----

// A copy that lasts as long as the recording, or null.
const void *freeze_upload(vk_cuda_recording &recording, const void *host, size_t bytes);
kernel_names &suspects_of(vk_cuda_recording &recording);
