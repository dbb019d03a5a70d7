/* Kernels compiled at run time: their compiler, and the checks on a launch. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "workbench.h"

struct vk_program {
    vk_context *ctx;
    char name[VK_NAME_SIZE];
    void *function; /* NULL until the first launch */
    const char *image, *symbol;
    int count;
    vk_parameter parameters[]; /* then the image and the symbol */
};

/* With no GPU the compiler still runs, and so checks the source. */
static const vk_backend *find_compiler(vk_context *ctx, void **queue) {
    *queue = NULL;
    if (!ctx->devices[VK_CUDA].backend && !vk_has_device(VK_CUDA)) return vk_load_cuda(ctx);
    const vk_device_state *gpu = vk_open_device(ctx, VK_CUDA);
    if (gpu) *queue = gpu->queue;
    return gpu ? gpu->backend : NULL;
}

bool vk_describe_compiler(vk_context *ctx, char *text, size_t size) {
    void *queue;
    const vk_backend *backend = find_compiler(ctx, &queue);
    if (backend) backend->describe_compiler(queue, text, size);
    return backend != NULL;
}

vk_compiled *vk_compile(vk_context *ctx, const vk_source *source) {
    void *queue;
    const vk_backend *backend = find_compiler(ctx, &queue);
    vk_compiled *result = backend ? vk_host_allocate(ctx, sizeof *result) : NULL;
    if (!result) return NULL;
    *result = (vk_compiled){0};
    const char *error = backend->compile(queue, source, result);
    if (!error) return result;
    vk_compiled_free(result);
    return vk_fail(ctx, VK_DEVICE_FAILED, "cannot compile: %s", error);
}

void vk_compiled_free(vk_compiled *compiled) {
    if (!compiled) return;
    free(compiled->log);
    free(compiled->image);
    for (int i = 0; i < VK_SOURCE_NAMES; i++) free(compiled->symbols[i]);
    free(compiled);
}

vk_program *vk_program_new(vk_context *ctx, const char *name, const void *image, size_t image_bytes, const char *symbol,
                           const vk_parameter *parameters, int count) {
    if (count > VK_MAX_PARAMETERS)
        return vk_refuse(ctx, "%s may have at most %d parameters, got %d", name, VK_MAX_PARAMETERS, count);
    size_t head = (size_t)vk_round_up((int64_t)(sizeof(vk_program) + (size_t)count * sizeof *parameters), 16);
    size_t symbol_size = strlen(symbol) + 1;
    vk_program *program = vk_host_allocate(ctx, head + image_bytes + symbol_size);
    if (!program) return NULL;
    *program = (vk_program){.ctx = ctx, .count = count};
    snprintf(program->name, sizeof program->name, "%s", name);
    for (int i = 0; i < count; i++) program->parameters[i] = parameters[i];
    program->image = memcpy((char *)program + head, image, image_bytes);
    program->symbol = memcpy((char *)program + head + image_bytes, symbol, symbol_size);
    return program;
}

void vk_program_free(vk_program *program) { free(program); }

bool vk_program_run(vk_program *program, const vk_tensor *on, vk_program_args *args) {
    vk_context *ctx = program->ctx;
    const vk_device_state *gpu = vk_open_device(ctx, VK_CUDA);
    if (!gpu) return false;
    if (!program->function &&
        !vk_device_ok(ctx, VK_CUDA,
                      gpu->backend->load_function(gpu->queue, program->image, program->symbol, &program->function)))
        return false;
    args->function = program->function;
    vk_profile_label(ctx, program->name);
    return vk_run_program(on, args) == VK_DONE;
}

#define REQUIRE(condition, format, ...)                                                                \
    vk_require(program->ctx, condition, "%s: %s is declared %s, so it must be " format, program->name, \
               parameter->name, parameter->declared, __VA_ARGS__)

static bool pass_tensor(const vk_program *program, const vk_parameter *parameter, const vk_tensor *t, uint64_t *word) {
    bool any_type = parameter->dtype == VK_DTYPE_COUNT;
    *word = (uintptr_t)t->data;
    return REQUIRE(!vk_is_number(t), "a tensor, got %s", "a number") &&
           REQUIRE(any_type || t->dtype == parameter->dtype, "%s, got %s", vk_dtype_name(parameter->dtype),
                   vk_dtype_name(t->dtype)) &&
           REQUIRE(vk_is_contiguous(t), "contiguous, got a view of %s; call :contiguous() on it", SHOW(&t->shape)) &&
           REQUIRE(*word % (unsigned)parameter->alignment == 0 || !vk_numel(t),
                   "aligned to %d bytes, got a view that is not; clone it", parameter->alignment);
}

static bool pass_number(const vk_program *program, const vk_parameter *parameter, const vk_tensor *t, uint64_t *word) {
    bool is_flag = parameter->dtype == VK_BOOL;
    vk_number number = t->number;
    if (!REQUIRE(vk_is_number(t) && is_flag == (t->dtype == VK_BOOL), "%s, got %s",
                 is_flag ? "true or false" : "a number",
                 !vk_is_number(t)      ? "a tensor"
                 : t->dtype == VK_BOOL ? "a boolean"
                                       : "a number"))
        return false;
    *word = vk_number_word(number, parameter->dtype);
    if (is_flag || vk_is_float(parameter->dtype)) return true;
    bool whole = t->dtype == VK_INT64 || (number.real == (double)number.whole && number.real < 0x1p63);
    return REQUIRE(whole && number.whole >= parameter->least && number.whole <= parameter->most,
                   "an integer from %lld to %lld, got %.17g", (long long)parameter->least, (long long)parameter->most,
                   number.real);
}

uint64_t vk_number_word(vk_number number, vk_dtype dtype) {
    uint64_t word = 0;
    float narrow = (float)number.real;
    if (dtype == VK_FLOAT32) memcpy(&word, &narrow, sizeof narrow);
    else if (dtype == VK_FLOAT64) memcpy(&word, &number.real, sizeof number.real);
    else word = (uint64_t)number.whole;
    return word;
}

static bool check_sizes(const vk_program *program, const char *what, const int64_t size[3], int64_t least,
                        const int64_t most[3]) {
    for (int axis = 0; axis < 3; axis++)
        if (!vk_require(program->ctx, size[axis] >= least && size[axis] <= most[axis],
                        "%s: the %s's %c must be from %lld to %lld, got %lld", program->name, what, "xyz"[axis],
                        (long long)least, (long long)most[axis], (long long)size[axis]))
            return false;
    return true;
}

static bool check_options(const vk_program *program, const vk_launch_options *options) {
    const int64_t *block = options->block;
    return check_sizes(program, "grid", options->grid, 0, (int64_t[]){INT32_MAX, 65535, 65535}) &&
           check_sizes(program, "block", block, 1, (int64_t[]){1024, 1024, 64}) &&
           vk_require(program->ctx, options->shared >= 0 && options->shared <= INT32_MAX,
                      "%s: shared must be a count of bytes, got %lld", program->name, (long long)options->shared);
}

bool vk_program_launch(vk_program *program, const vk_tensor *const *arguments, int count,
                       const vk_launch_options *options) {
    vk_context *ctx = program->ctx;
    if (!vk_require(ctx, count == program->count, "%s takes %d arguments, got %d", program->name, program->count,
                    count) ||
        !check_options(program, options))
        return false;
    vk_program_args args = {.user_name = program->name, .options = *options, .parameters = count};
    for (int i = 0; i < count; i++) {
        const vk_parameter *parameter = &program->parameters[i];
        bool by_value = parameter->access == VK_BY_VALUE;
        if (!arguments[i] || !(by_value ? pass_number : pass_tensor)(program, parameter, arguments[i], &args.words[i]))
            return false;
    }
    const vk_tensor *on = NULL, nothing = {.ctx = ctx, .device = VK_CUDA};
    for (int i = 0; i < count; i++) {
        const vk_tensor *t = arguments[i];
        if (vk_is_number(t)) continue;
        if (!vk_check_device(t, program->parameters[i].name, &nothing)) return false;
        if (program->parameters[i].access == VK_WRITES && !vk_check_writable(t)) return false;
        args.bytes += (double)vk_byte_count(t);
        if (!on || vk_numel(t) > vk_numel(on)) on = t;
    }
    bool no_blocks = !options->grid[0] || !options->grid[1] || !options->grid[2];
    return no_blocks || vk_program_run(program, on ? on : &nothing, &args);
}
