// A context's queue, its memory and its clock. Nothing here waits for the whole device: other contexts may be using it.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "cuda.cuh"

// Each name stands between quotes, so that none is taken for part of another.
void kernel_names::add(const char *names) {
    if (!*names) return;
    char quoted[sizeof text + 2];
    snprintf(quoted, sizeof quoted, *names == '\'' ? "%s" : "'%s'", names);
    size_t length = strlen(text);
    if (!strstr(text, quoted)) snprintf(text + length, sizeof text - length, length ? " or %s" : "%s", quoted);
}

// After these, every CUDA call of the process fails.
static bool is_lasting(cudaError_t status) {
    return status == cudaErrorIllegalAddress || status == cudaErrorLaunchTimeout || status == cudaErrorAssert ||
           (status >= cudaErrorHardwareStackError && status <= cudaErrorLaunchFailure);
}

// CUDA loads a kernel at its first launch, and one that finds no room stays broken. So tensors leave this much free.
constexpr size_t HEADROOM = 128 << 20;

static bool has_less_room_than(size_t bytes) {
    size_t room, total;
    return cudaMemGetInfo(&room, &total) == cudaSuccess && room < bytes;
}

bool card_is_full() { return has_less_room_than(2 * HEADROOM); }

const char *explain(vk_cuda_queue &queue, cudaError_t status) {
    if (status == cudaSuccess) return nullptr;
    cudaGetLastError();
    // Not VK_NO_ROOM: an earlier launch of the same op may have written its result.
    if (status == cudaErrorMemoryAllocation) return "out of memory for CUDA's own use; free tensors and trim the pool";
    if (status == cudaErrorUnknown && card_is_full())
        return "out of memory for a kernel's code; restart the program when the card has more free";
    if (status == cudaErrorUnsupportedPtxVersion)
        snprintf(queue.error, sizeof queue.error,
                 "the driver is too old for CUDA %d.%d's PTX; update it, or build with VLAKERN_CUDA_ARCHITECTURES=%d",
                 CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, queue.architecture);
    else if (status == cudaErrorNoKernelImageForDevice)
        snprintf(queue.error, sizeof queue.error,
                 "this build has no code for the %s; build it again with VLAKERN_CUDA_ARCHITECTURES=%d", queue.name,
                 queue.architecture);
    else if (is_lasting(status))
        snprintf(queue.error, sizeof queue.error,
                 "%s%s%s; restart the program to use the GPU again (the CPU still works)", cudaGetErrorString(status),
                 *queue.suspects.text ? ", in the kernel " : "", queue.suspects.text);
    else snprintf(queue.error, sizeof queue.error, "%s", cudaGetErrorString(status));
    return queue.error;
}

static cudaError_t allocate_beside_headroom(vk_cuda_queue &queue, size_t bytes, void **block) {
    cudaError_t status = cudaMallocAsync(block, bytes, queue.allocations);
    if (status == cudaSuccess) status = cudaStreamSynchronize(queue.allocations);
    if (status != cudaSuccess || queue.shares_host_memory || !has_less_room_than(HEADROOM)) return status;
    cudaFreeAsync(*block, queue.allocations);
    cudaStreamSynchronize(queue.allocations);
    return cudaErrorMemoryAllocation;
}

void *allocate_on(vk_cuda_queue &queue, size_t bytes) {
    void *block = nullptr;
    cudaError_t status = allocate_beside_headroom(queue, bytes, &block);
    if (status == cudaErrorMemoryAllocation && !queue.recording) {
        // Released blocks come back only when the work before them ends.
        cudaStreamSynchronize(queue.stream);
        status = allocate_beside_headroom(queue, bytes, &block);
    }
    cudaGetLastError();
    return status == cudaSuccess ? block : nullptr;
}

static __global__ void probe() {}

// Closed queues wait here for the next context. Destroying a cuBLAS handle or pinned memory would wait for the whole
// device, and break a recording on any other thread.
static std::mutex idle_lock;
static vk_cuda_queue *idle_queues;

vk_fault vk_cuda_take_fault(void *state) {
    vk_cuda_queue &queue = as_queue(state);
    if (!*(const char *volatile *)&queue.fault->op_name) return {};
    vk_fault fault = *queue.fault;
    queue.fault->op_name = nullptr;
    cudaMemsetAsync(queue.fault_claim, 0, sizeof(int), queue.stream);
    return fault;
}

void vk_cuda_close(void *state) {
    vk_cuda_queue &queue = as_queue(state);
    cudaStreamSynchronize(queue.stream);
    *queue.suspects.text = 0;
    vk_cuda_take_fault(state);
    std::lock_guard<std::mutex> held(idle_lock);
    queue.next_idle = idle_queues;
    idle_queues = &queue;
}

static vk_cuda_queue *take_idle_queue(int card) {
    std::lock_guard<std::mutex> held(idle_lock);
    vk_cuda_queue **link = &idle_queues;
    while (*link && (*link)->card != card) link = &(*link)->next_idle;
    vk_cuda_queue *queue = *link;
    if (queue) *link = queue->next_idle;
    return queue;
}

static void abandon(vk_cuda_queue *queue) {
    if (queue->fault_claim) cudaFreeAsync(queue->fault_claim, queue->stream);
    if (queue->fault) cudaFreeHost(queue->fault);
    if (queue->answer) cudaFreeHost(queue->answer);
    if (queue->stream) cudaStreamDestroy(queue->stream);
    if (queue->allocations) cudaStreamDestroy(queue->allocations);
    free(queue);
}

static const char *start(vk_cuda_queue &queue) {
    cudaDeviceProp card;
    if (const char *error = queue.card ? explain(queue, cudaSetDevice(queue.card)) : nullptr) return error;
    if (const char *error = explain(queue, cudaGetDeviceProperties(&card, queue.card))) return error;
    snprintf(queue.name, sizeof queue.name, "%s", card.name);
    queue.architecture = 10 * card.major + card.minor;
    queue.multiprocessors = card.multiProcessorCount;
    queue.capacity = card.totalGlobalMem;
    queue.shares_host_memory = card.integrated;
    queue.shared_limit = (int)card.sharedMemPerBlockOptin;
    if (queue.architecture < 80) {
        snprintf(queue.error, sizeof queue.error, "it needs sm_80 or newer, and the %s is sm_%d", queue.name,
                 queue.architecture);
        return queue.error;
    }
    cudaFuncAttributes built = {};
    cudaError_t status = cudaFuncGetAttributes(&built, probe);
    queue.can_start_early = built.ptxVersion >= 90;
    if (!status) status = cudaStreamCreateWithFlags(&queue.stream, cudaStreamNonBlocking);
    if (!status) status = cudaStreamCreateWithFlags(&queue.allocations, cudaStreamNonBlocking);
    if (!status) status = cudaHostAlloc(&queue.fault, sizeof *queue.fault, cudaHostAllocMapped);
    if (!status) status = cudaHostAlloc(&queue.answer, sizeof *queue.answer, cudaHostAllocMapped);
    if (!status) status = cudaMallocAsync(&queue.fault_claim, sizeof(int), queue.stream);
    if (!status) status = cudaMemsetAsync(queue.fault_claim, 0, sizeof(int), queue.stream);
    if (!status) *queue.fault = {};
    return explain(queue, status);
}

const char *vk_cuda_open(void **state, int card) {
    static thread_local char reason[sizeof vk_cuda_queue::error];
    *state = take_idle_queue(card);
    if (*state) return nullptr;
    auto *queue = static_cast<vk_cuda_queue *>(calloc(1, sizeof(vk_cuda_queue)));
    if (!queue) return VK_NO_ROOM;
    queue->card = card;
    const char *error = start(as_queue(queue));
    if (!error) {
        *state = queue;
        return nullptr;
    }
    snprintf(reason, sizeof reason, "%s", error);
    abandon(queue);
    return reason;
}

const char *vk_cuda_describe(void *queue) { return as_queue(queue).name; }

size_t vk_cuda_capacity(void *queue) { return as_queue(queue).capacity; }

void *vk_cuda_allocate(void *queue, size_t bytes) { return allocate_on(as_queue(queue), bytes); }

// A recording begins on an idle stream, so no work is then waiting for a block that it does not hold.
void vk_cuda_release(void *state, void *block) {
    vk_cuda_queue &queue = as_queue(state);
    cudaFreeAsync(block, queue.recording ? queue.allocations : queue.stream);
}

void vk_cuda_poison(void *queue, void *block, size_t bytes) {
    cudaMemsetAsync(block, 0xFF, bytes, as_queue(queue).stream);
}

const char *vk_cuda_synchronize(void *state) {
    vk_cuda_queue &queue = as_queue(state);
    const char *error = explain(queue, cudaStreamSynchronize(queue.stream));
    if (!error) *queue.suspects.text = 0;
    return error;
}

// Ordinary host memory is staged before the call returns, so the caller may reuse it at once.
const char *vk_cuda_upload(void *state, void *to, const void *host, size_t bytes) {
    vk_cuda_queue &queue = as_queue(state);
    if (queue.recording) host = freeze_upload(*queue.recording, host, bytes);
    return host ? explain(queue, cudaMemcpyAsync(to, host, bytes, cudaMemcpyHostToDevice, queue.stream)) : VK_NO_ROOM;
}

const char *vk_cuda_download(void *queue, void *host, const void *from, size_t bytes) {
    cudaError_t status = cudaMemcpyAsync(host, from, bytes, cudaMemcpyDeviceToHost, as_queue(queue).stream);
    return status ? explain(as_queue(queue), status) : vk_cuda_synchronize(queue);
}

static __global__ void idle(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

// The host must get ahead by more than it takes to queue any one op, and then only has to stay ahead.
static void let_host_get_ahead(cudaStream_t stream) {
    bool drained = cudaStreamQuery(stream) == cudaSuccess;
    idle<<<1, 1, 0, stream>>>(drained ? 3000000 : 100000);
}

const char *vk_cuda_stamp(void *state, bool lead_in, vk_stamp *stamp) {
    vk_cuda_queue &queue = as_queue(state);
    cudaEvent_t event;
    if (const char *error = explain(queue, cudaEventCreate(&event))) return error;
    if (lead_in) let_host_get_ahead(queue.stream);
    cudaError_t status = cudaEventRecord(event, queue.stream);
    if (status) cudaEventDestroy(event);
    else stamp->event = event;
    return explain(queue, status);
}

const char *vk_cuda_elapsed(void *state, vk_stamp from, vk_stamp to, double *seconds) {
    vk_cuda_queue &queue = as_queue(state);
    float milliseconds = 0;
    cudaError_t status = cudaEventSynchronize((cudaEvent_t)to.event);
    if (!status) status = cudaEventElapsedTime(&milliseconds, (cudaEvent_t)from.event, (cudaEvent_t)to.event);
    *seconds = 1e-3 * milliseconds;
    return explain(queue, status);
}

void vk_cuda_drop_stamp(void *queue, vk_stamp stamp) { cudaEventDestroy((cudaEvent_t)stamp.event); }
