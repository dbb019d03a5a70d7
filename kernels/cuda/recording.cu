// Recording a queue's work as a CUDA graph, and replaying it.
#include <cstdlib>
#include <cstring>

#include "cuda.cuh"

// The bytes of an upload, which the graph reads again at each replay. They follow the header.
struct alignas(16) frozen_upload {
    frozen_upload *next;
};

struct vk_cuda_recording {
    cudaGraphExec_t graph;
    frozen_upload *uploads;
    kernel_names suspects;
};

kernel_names &suspects_of(vk_cuda_recording &recording) { return recording.suspects; }

// The relaxed mode lets this thread allocate and load code meanwhile, and leaves other threads alone.
const char *vk_cuda_begin_recording(void *state) {
    vk_cuda_queue &queue = as_queue(state);
    auto *recording = static_cast<vk_cuda_recording *>(calloc(1, sizeof(vk_cuda_recording)));
    if (!recording) return VK_NO_ROOM;
    cudaError_t status = cudaStreamBeginCapture(queue.stream, cudaStreamCaptureModeRelaxed);
    if (status) free(recording);
    else queue.recording = recording;
    return explain(queue, status);
}

const void *freeze_upload(vk_cuda_recording &recording, const void *host, size_t bytes) {
    auto *upload = static_cast<frozen_upload *>(malloc(sizeof(frozen_upload) + bytes));
    if (!upload) return nullptr;
    upload->next = recording.uploads;
    recording.uploads = upload;
    return memcpy(upload + 1, host, bytes);
}

const char *vk_cuda_end_recording(void *state, void **result) {
    vk_cuda_queue &queue = as_queue(state);
    vk_cuda_recording *recording = queue.recording;
    *result = recording;
    queue.recording = nullptr;
    cudaGraph_t graph = nullptr;
    cudaError_t status = cudaStreamEndCapture(queue.stream, &graph);
    if (!status) status = cudaGraphInstantiate(&recording->graph, graph, 0);
    if (graph) cudaGraphDestroy(graph);
    return explain(queue, status);
}

// CUDA frees a graph when its launches end, but the uploads are ours, so those are waited for.
void vk_cuda_drop_recording(void *state, void *untyped) {
    vk_cuda_queue &queue = as_queue(state);
    auto *recording = static_cast<vk_cuda_recording *>(untyped);
    if (recording->uploads && !queue.recording) cudaStreamSynchronize(queue.stream);
    if (recording->graph) cudaGraphExecDestroy(recording->graph);
    while (frozen_upload *upload = recording->uploads) {
        recording->uploads = upload->next;
        free(upload);
    }
    free(recording);
}

vk_outcome vk_cuda_replay(vk_launch *launch, const vk_replay_args *args) {
    auto *recording = static_cast<vk_cuda_recording *>(args->recording);
    vk_outcome outcome = outcome_of(launch, cudaGraphLaunch(recording->graph, queue_of(launch).stream));
    if (outcome == VK_DONE) queue_of(launch).suspects.add(recording->suspects.text);
    return outcome;
}
