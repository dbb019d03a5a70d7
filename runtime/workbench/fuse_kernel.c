/* From the steps of a fused function to kernels. A kernel's source follows from its recipe alone, which holds no size,
 * stride or number, so one kernel serves many calls. kernels/cuda/rtc/fused.cuh has the rest of the source. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuse.h"

enum { THREADS = 256, MOST_LINES = 1024, MOST_OPERANDS = 128, VECTOR_BYTES = 16, UNUSED = -1 };

typedef enum { PACKED, REPEATED, SPACED } access;

/* Recipes are compared as bytes, so they have no padding. */
typedef struct {
    int16_t kind, dtype, compute, op, access, arity, in[3];
} line;

typedef struct {
    int16_t rank, width, groups, wide, operands, numbers, count;
    line lines[MOST_LINES];
} recipe;

typedef struct {
    recipe *recipe;
    vk_program *program;
} known_kernel;

typedef struct {
    recipe recipe;
    vk_shape shape;
    vk_operand operands[MOST_OPERANDS];
    uint64_t numbers[MOST_LINES];
    double bytes;
} plan;

static size_t bytes_of(const recipe *r) { return offsetof(recipe, lines) + (size_t)r->count * sizeof(line); }

static bool moves_memory(int kind) { return kind == VK_STEP_LOAD || kind == VK_STEP_STORE; }

/* ---- Source ---- */

static void print_line(FILE *text, const line *l, int number, int slot) {
    static const char *const accesses[] = {"packed", "repeated", "spaced"};
    const char *type = vk_dtype_name(l->dtype);
    if (l->kind != VK_STEP_STORE) fprintf(text, "const auto v%d = ", number);
    switch (l->kind) {
    case VK_STEP_LOAD: fprintf(text, "load<%s_t, %s>(p.operands[%d], at", type, accesses[l->access], slot); break;
    case VK_STEP_NUMBER: fprintf(text, "number<%s_t>(p.numbers[%d]", type, slot); break;
    case VK_STEP_STORE: fprintf(text, "store<%s>(p.operands[%d], at, ", accesses[l->access], slot); break;
    default: fprintf(text, "apply<op_%s, %s_t, %s_t>(", vk_op_name(l->op), vk_dtype_name(l->compute), type);
    }
    for (int i = 0; i < l->arity; i++) fprintf(text, i ? ", v%d" : "v%d", l->in[i]);
    fputs(");\n", text);
}

/* The caller frees it. */
static char *source_of(const recipe *r) {
    char *source = NULL;
    size_t length;
    FILE *text = open_memstream(&source, &length);
    if (!text) return NULL;
    fprintf(text,
            "constexpr int RANK = %d, OPERANDS = %d, NUMBERS = %d, WIDTH = %d, GROUPS = %d, THREADS = %d;\n"
            "using position = uint%d_t;\n#include <fused.cuh>\n"
            "extern \"C\" __global__ __launch_bounds__(THREADS) void fused(const __grid_constant__ parameters p) {\n"
            "const places at(p);\n",
            r->rank, r->operands, r->numbers + !r->numbers, r->width, r->groups, THREADS, r->wide ? 64 : 32);
    for (int i = 0, operands = 0, numbers = 0; i < r->count; i++) {
        int kind = r->lines[i].kind;
        print_line(text, &r->lines[i], i, moves_memory(kind) ? operands++ : kind == VK_STEP_NUMBER ? numbers++ : 0);
    }
    fputs("}\n", text);
    fclose(text);
    return source;
}

static vk_program *program_for(vk_fuser *fuser, const recipe *r, vk_fuse_compiler compile, void *data) {
    VK_EACH (known_kernel, known, &fuser->kernels)
        if (known->recipe->count == r->count && memcmp(known->recipe, r, bytes_of(r)) == 0) return known->program;
    char *source = source_of(r);
    if (!source) return vk_fail(fuser->ctx, VK_OUT_OF_MEMORY, "out of memory for a kernel's source");
    vk_program *program = compile(data, source);
    free(source);
    recipe *copy = program ? vk_host_allocate(fuser->ctx, sizeof *copy) : NULL;
    known_kernel *known = copy ? VK_APPEND(fuser->ctx, &fuser->kernels, known_kernel) : NULL;
    if (known) *known = (known_kernel){memcpy(copy, r, bytes_of(r)), program};
    else free(copy);
    return known ? program : NULL;
}

/* ---- Planning ---- */

static bool stores_shape(const vk_step *step, const vk_shape *shape) {
    return step->kind == VK_STEP_STORE && step->view.device == VK_CUDA && vk_same_shape(&step->view.shape, shape);
}

/* A view may have more axes than `shape`, each of size 1. */
static void add_operand(plan *p, const vk_tensor *view) {
    vk_operand *operand = &p->operands[p->recipe.operands++];
    *operand = (vk_operand){view->data, view->dtype};
    double bytes = vk_item_size(view->dtype);
    for (int axis = view->shape.rank - 1, to = p->shape.rank - 1; axis >= 0 && to >= 0; axis--, to--) {
        if (view->shape.size[axis] > 1) operand->stride[to] = view->stride[axis];
        if (operand->stride[to]) bytes *= (double)view->shape.size[axis];
    }
    p->bytes += bytes;
}

/* Takes the steps that the stores of the plan's shape need. Loads go first, so that all are in flight together. */
static bool choose_lines(plan *p, const vk_list *list) {
    recipe *r = &p->recipe;
    vk_step *steps = list->items;
    VK_EACH (vk_step, step, list) step->line = stores_shape(step, &p->shape) ? 0 : UNUSED;
    for (int64_t i = list->count - 1; i >= 0; i--)
        for (int j = 0; steps[i].line != UNUSED && j < steps[i].arity; j++) steps[steps[i].in[j]].line = 0;
    for (vk_step_kind kind = VK_STEP_LOAD; kind <= VK_STEP_STORE; kind++)
        VK_EACH (vk_step, step, list) {
            if (step->line == UNUSED || step->kind != kind) continue;
            if (r->count == MOST_LINES || (moves_memory(kind) && r->operands == MOST_OPERANDS)) return false;
            step->line = r->count++;
            line *l = &r->lines[step->line];
            *l = (line){kind, step->dtype, step->compute, step->op, PACKED, (int16_t)step->arity};
            for (int j = 0; j < step->arity; j++) l->in[j] = (int16_t)steps[step->in[j]].line;
            if (moves_memory(kind)) add_operand(p, &step->view);
            if (kind == VK_STEP_NUMBER) p->numbers[r->numbers++] = vk_number_word(step->number, step->dtype);
        }
    return true;
}

static access access_of(const vk_operand *operand, int rank, int width) {
    if (operand->stride[rank - 1] == 0) return REPEATED;
    bool packed = operand->stride[rank - 1] == 1 || width == 1;
    for (int axis = 0; axis < rank - 1; axis++) packed &= operand->stride[axis] % width == 0;
    return packed && (uintptr_t)operand->data % (size_t)(width * vk_item_size(operand->dtype)) == 0 ? PACKED : SPACED;
}

/* Threads take neighbours together where the last result can be written that way; otherwise neighbouring threads take
 * neighbouring elements. With few inputs a thread takes more, to keep enough bytes in flight. */
static void choose_chunks(plan *p) {
    recipe *r = &p->recipe;
    r->rank = (int16_t)p->shape.rank;
    int64_t width = 8;
    for (int i = 0; i < r->operands; i++)
        if (p->operands[i].stride[r->rank - 1] == 1)
            width = vk_min(width, VECTOR_BYTES / vk_item_size(p->operands[i].dtype));
    while (width > 1 && (p->shape.size[r->rank - 1] % width ||
                         access_of(&p->operands[r->operands - 1], r->rank, (int)width) != PACKED))
        width /= 2;
    r->width = (int16_t)width;
    r->groups = (int16_t)vk_max((r->operands <= 5 && r->count <= 48 ? 8 : 2) / width, 1);
    r->wide = vk_count(&p->shape) > INT32_MAX;
    for (int i = 0, operand = 0; i < r->count; i++)
        if (moves_memory(r->lines[i].kind)) r->lines[i].access = access_of(&p->operands[operand++], r->rank, r->width);
}

/* As `parameters` in fused.cuh. */
static bool fill_arguments(const plan *p, vk_program_args *args) {
    const recipe *r = &p->recipe;
    if ((1 + r->operands) * (1 + r->rank) + r->numbers >= VK_PROGRAM_WORDS) return false;
    int64_t groups = vk_count(&p->shape) / r->width;
    *args = (vk_program_args){.options = {{vk_ceil_div(groups, (int64_t)THREADS * r->groups), 1, 1}, {THREADS, 1, 1}},
                              .bytes = p->bytes,
                              .parameters = 1};
    uint64_t *word = args->words;
    *word++ = (uint64_t)groups;
    for (int axis = 0; axis < r->rank; axis++)
        *word++ = (uint64_t)(p->shape.size[axis] / (axis == r->rank - 1 ? r->width : 1));
    for (int i = 0; i < r->operands; i++) {
        *word++ = (uintptr_t)p->operands[i].data;
        for (int axis = 0; axis < r->rank; axis++) *word++ = (uint64_t)p->operands[i].stride[axis];
    }
    memcpy(word, p->numbers, (size_t)r->numbers * sizeof *word);
    return true;
}

static bool make_plan(plan *p, const vk_list *steps, const vk_tensor *result) {
    memset(&p->recipe, 0, offsetof(recipe, lines));
    p->shape = result->shape;
    p->bytes = 0;
    if (!choose_lines(p, steps)) return false;
    int64_t order[VK_MAX_RANK];
    vk_operand *operands[MOST_OPERANDS];
    for (int i = 0; i < p->recipe.operands; i++) operands[i] = &p->operands[i];
    vk_memory_order(result, result->shape.rank, order);
    vk_merge_axes(&p->shape, order, operands, p->recipe.operands);
    choose_chunks(p);
    return true;
}

static bool is_first_of_its_shape(const vk_list *steps, const vk_step *store) {
    VK_EACH (vk_step, step, steps)
        if (stores_shape(step, &store->view.shape)) return step == store;
    return false;
}

bool vk_launch_steps(vk_fuser *fuser, const vk_list *steps, vk_fuse_compiler compile, void *data) {
    VK_EACH (vk_step, store, steps) {
        if (store->kind != VK_STEP_STORE || !is_first_of_its_shape(steps, store)) continue;
        plan p;
        vk_program_args args;
        if (!make_plan(&p, steps, &store->view) || !fill_arguments(&p, &args))
            return vk_refuse(fuser->ctx, "fn has too many ops, tensors or numbers for one kernel; fuse it in parts");
        vk_program *program = program_for(fuser, &p.recipe, compile, data);
        if (!program || !vk_program_run(program, &store->view, &args)) return false;
    }
    return true;
}

vk_fuser *vk_fuser_new(vk_context *ctx) {
    vk_fuser *fuser = vk_host_allocate(ctx, sizeof *fuser);
    if (fuser) *fuser = (vk_fuser){ctx};
    return fuser;
}

void vk_fuser_free(vk_fuser *fuser) {
    if (!fuser) return;
    VK_EACH (known_kernel, known, &fuser->kernels) free(known->recipe);
    free(fuser->kernels.items);
    free(fuser->spare_steps.items);
    free(fuser->spare_fresh.items);
    free(fuser);
}
