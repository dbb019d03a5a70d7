// Kernels that are compiled at run time. NVRTC is large, and nothing else needs it, so it is loaded on first use.
#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "cuda.cuh"

namespace {

// Finds a function under its header's own name and type.
#define TEXT_OF(name) #name
#define FROM_LIBRARY(name) decltype(&::name) name = library ? (decltype(&::name))dlsym(library, TEXT_OF(name)) : nullptr

struct nvrtc_library {
    std::string name = "libnvrtc.so." + std::to_string(CUDART_VERSION / 1000);
    // NVRTC opens this by name, without our run path: where CUDA is off the loader's path, it must be loaded already.
    std::string builtins_name = "libnvrtc-builtins.so." + std::to_string(CUDART_VERSION / 1000) + "." +
                                std::to_string(CUDART_VERSION % 1000 / 10);
    void *builtins = dlopen(builtins_name.c_str(), RTLD_LAZY);
    void *library = dlopen(name.c_str(), RTLD_LAZY);
    std::string failure = library ? "" : "NVRTC did not load: " + std::string(dlerror());
    FROM_LIBRARY(nvrtcCreateProgram);
    FROM_LIBRARY(nvrtcDestroyProgram);
    FROM_LIBRARY(nvrtcAddNameExpression);
    FROM_LIBRARY(nvrtcCompileProgram);
    FROM_LIBRARY(nvrtcGetProgramLogSize);
    FROM_LIBRARY(nvrtcGetProgramLog);
    FROM_LIBRARY(nvrtcGetLoweredName);
    FROM_LIBRARY(nvrtcGetCUBINSize);
    FROM_LIBRARY(nvrtcGetCUBIN);
    FROM_LIBRARY(nvrtcGetPTXSize);
    FROM_LIBRARY(nvrtcGetPTX);
    FROM_LIBRARY(nvrtcGetNumSupportedArchs);
    FROM_LIBRARY(nvrtcGetSupportedArchs);
    FROM_LIBRARY(nvrtcGetErrorString);
};

// The runtime's own calls for loading code came only with CUDA 12.8.
struct driver_library {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    FROM_LIBRARY(cuModuleLoadData);
    FROM_LIBRARY(cuModuleGetFunction);
    FROM_LIBRARY(cuFuncGetAttribute);
    FROM_LIBRARY(cuFuncSetAttribute);
    FROM_LIBRARY(cuOccupancyMaxActiveBlocksPerMultiprocessor);
    FROM_LIBRARY(cuLaunchKernel);
};

const driver_library &driver() {
    static const driver_library loaded{};
    return loaded;
}

// The driver numbers its errors as the runtime does.
const char *explain(vk_cuda_queue &queue, CUresult status) { return ::explain(queue, (cudaError_t)status); }

int attribute(void *function, CUfunction_attribute which) {
    int value = 0;
    driver().cuFuncGetAttribute(&value, which, (CUfunction)function);
    return value;
}

struct header {
    const char *name, *text;
};

// CMake writes these: the files of rtc/ and scalar.h, and a hash of them all.
#include "embedded_headers.inc"

// prelude.cuh stands in for these, so that a kernel written for nvcc compiles as it is.
constexpr const char *EMPTY_HEADERS[] = {"stdint.h", "cstdint", "math.h",  "cmath",  "float.h",        "cfloat",
                                         "limits.h", "climits", "stdio.h", "cstdio", "cuda_runtime.h", "cuda.h"};

// NVIDIA's installers put the headers beside NVRTC's folder, and apt one level higher. Else they are the build's.
std::string toolkit_headers(const nvrtc_library &nvrtc) {
    char folder[4096] = "";
    dlinfo(nvrtc.library, RTLD_DI_ORIGIN, folder);
    for (const char *way : {"/../include", "/../../include"})
        if (std::string path = std::string(folder) + way; !access((path + "/cuda_fp16.h").c_str(), R_OK)) return path;
    return VK_TOOLKIT_HEADERS;
}

// The card's own architecture, or else the newest before it that NVRTC knows, whose PTX the driver then compiles.
int nearest_known(const nvrtc_library &nvrtc, int architecture) {
    int count = 0, nearest = 0;
    nvrtc.nvrtcGetNumSupportedArchs(&count);
    std::vector<int> known(count);
    nvrtc.nvrtcGetSupportedArchs(known.data());
    for (int candidate : known)
        if (candidate <= architecture && candidate > nearest) nearest = candidate;
    return nearest;
}

std::vector<std::string> standard_options(const nvrtc_library &nvrtc, int architecture, bool as_ptx) {
    std::string include = "-I" + toolkit_headers(nvrtc), number = std::to_string(architecture);
    return {as_ptx ? "-arch=compute_" + number : "-arch=sm_" + number + (architecture >= 90 ? "a" : ""),
            "-std=c++17",
            "-default-device",
            "-lineinfo",
            "--pre-include=prelude.cuh",
            "--pre-include=signature.cuh",
            include,
            include + "/cccl"};
}

int architecture_of(void *queue) { return queue ? as_queue(queue).architecture : 80; }

char *copy_out(nvrtcProgram program, decltype(&nvrtcGetCUBINSize) measure, decltype(&nvrtcGetCUBIN) fetch,
               size_t &bytes) {
    char *copy = measure(program, &bytes) == NVRTC_SUCCESS && bytes ? static_cast<char *>(malloc(bytes)) : nullptr;
    if (copy) fetch(program, copy);
    return copy;
}

nvrtcResult build(const nvrtc_library &nvrtc, nvrtcProgram program, int architecture, const vk_source &source,
                  vk_compiled &result) {
    int known = nearest_known(nvrtc, architecture);
    bool as_ptx = known != architecture;
    std::vector<std::string> standard = standard_options(nvrtc, known, as_ptx);
    std::vector<const char *> options;
    for (const std::string &option : standard) options.push_back(option.c_str());
    options.insert(options.end(), source.flags, source.flags + source.flag_count);
    for (const char *name : source.names)
        if (name) nvrtc.nvrtcAddNameExpression(program, name);
    nvrtcResult status = nvrtc.nvrtcCompileProgram(program, (int)options.size(), options.data());
    size_t log_bytes;
    result.log = copy_out(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, log_bytes);
    for (int i = 0; !status && i < VK_SOURCE_NAMES && source.names[i]; i++) {
        const char *symbol;
        status = nvrtc.nvrtcGetLoweredName(program, source.names[i], &symbol);
        if (!status && !(result.symbols[i] = strdup(symbol))) status = NVRTC_ERROR_OUT_OF_MEMORY;
    }
    if (status) return status;
    result.image = as_ptx ? copy_out(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, result.image_bytes)
                          : copy_out(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, result.image_bytes);
    return NVRTC_SUCCESS;
}

} // namespace

void vk_cuda_describe_compiler(void *queue, char *text, size_t size) {
    snprintf(text, size, "sm_%d CUDA %d %s", architecture_of(queue), CUDART_VERSION, EMBEDDED_HASH);
}

const char *vk_cuda_compile(void *queue, const vk_source *source, vk_compiled *result) try {
    static const nvrtc_library nvrtc{};
    if (!nvrtc.library) return nvrtc.failure.c_str();
    std::vector<const char *> names(std::begin(EMPTY_HEADERS), std::end(EMPTY_HEADERS)), texts(names.size(), "");
    for (const header &embedded : EMBEDDED_HEADERS) {
        names.push_back(embedded.name);
        texts.push_back(embedded.text);
    }
    nvrtcProgram program;
    nvrtcResult status =
        nvrtc.nvrtcCreateProgram(&program, source->text, "source", (int)names.size(), texts.data(), names.data());
    if (status) return nvrtc.nvrtcGetErrorString(status);
    status = build(nvrtc, program, architecture_of(queue), *source, *result);
    nvrtc.nvrtcDestroyProgram(&program);
    bool explained = result->log && *result->log;
    return result->image || explained ? nullptr
           : status                   ? nvrtc.nvrtcGetErrorString(status)
                                      : "it gave no machine code";
} catch (const std::bad_alloc &) {
    return "out of memory";
}

// Code is never unloaded: that would wait for the whole device, and a recorded graph may still need it.
const char *vk_cuda_load_function(void *state, const void *image, const char *symbol, void **function) {
    vk_cuda_queue &queue = as_queue(state);
    if (const char *error = ::explain(queue, cudaSetDevice(queue.card))) return error;
    CUmodule code;
    CUfunction found = nullptr;
    CUresult status = driver().cuModuleLoadData(&code, image);
    if (!status) status = driver().cuModuleGetFunction(&found, code, symbol);
    if (!status)
        status =
            driver().cuFuncSetAttribute(found, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                        queue.shared_limit - attribute(found, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
    if (!status) *function = found;
    return explain(queue, status);
}

vk_kernel_usage vk_cuda_inspect_function(void *queue, void *function, const vk_launch_options *options) {
    int threads = (int)(options->block[0] * options->block[1] * options->block[2]), blocks = 0, most_threads = 1;
    int card = as_queue(queue).card;
    driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, (CUfunction)function, threads, options->shared);
    cudaDeviceGetAttribute(&most_threads, cudaDevAttrMaxThreadsPerMultiProcessor, card);
    vk_kernel_usage usage = {};
    usage.registers = attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS);
    usage.shared = attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + options->shared;
    usage.local = attribute(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    usage.occupancy = (double)(blocks * vk_round_up(threads, WARP)) / most_threads;
    return usage;
}

vk_outcome vk_cuda_program(vk_launch *launch, const vk_program_args *args) {
    vk_cuda_queue &queue = queue_of(launch);
    void *parameters[VK_MAX_PARAMETERS];
    for (int i = 0; i < args->parameters; i++) parameters[i] = const_cast<uint64_t *>(&args->words[i]);
    const int64_t *grid = args->options.grid, *block = args->options.block;
    // The driver needs the context to be current, and this thread may not have used it yet.
    if (outcome_of(launch, cudaSetDevice(queue.card)) != VK_DONE) return VK_FAILED;
    CUresult status = driver().cuLaunchKernel((CUfunction)args->function, grid[0], grid[1], grid[2], block[0], block[1],
                                              block[2], args->options.shared, queue.stream, parameters, nullptr);
    if (!status && args->user_name)
        (queue.recording ? suspects_of(*queue.recording) : queue.suspects).add(args->user_name);
    if (status != CUDA_ERROR_INVALID_VALUE && status != CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
        return outcome_of(launch, (cudaError_t)status);
    snprintf(queue.error, sizeof queue.error,
             "%s can take at most %d threads a block and %d bytes of dynamic shared memory, got %lld and %lld",
             args->user_name ? args->user_name : "the kernel",
             attribute(args->function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
             attribute(args->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
             (long long)(block[0] * block[1] * block[2]), (long long)args->options.shared);
    launch->error = queue.error;
    return VK_FAILED;
}
