/* What the workbench's files share. The rest of the runtime reaches them only through a context's observer. */
#ifndef VK_WORKBENCH_H
#define VK_WORKBENCH_H

#include "ops/ops.h"

/* ---- capture.c ---- */

bool vk_same_elements(const vk_tensor *a, const vk_tensor *b);

/* ---- program.c ---- */

/* Fills in the function, and launches with no checks. */
bool vk_program_run(vk_program *program, const vk_tensor *on, vk_program_args *args);
/* A number as a kernel's parameter of float32, float64 or any integer type. */
uint64_t vk_number_word(vk_number number, vk_dtype dtype);

/* ---- cost.c ---- */

/* `args` is the named kernel's struct. */
vk_cost vk_cost_of(const char *kernel, const void *args);

#endif
