/* The workbench's bindings, which workbench.c lists. */
#ifndef VK_BINDING_WORKBENCH_H
#define VK_BINDING_WORKBENCH_H

#include "binding.h"

/* ---- deferred.c ---- */

int call_body_once(call *c);
int record_capture(call *c);
int replay_capture(call *c);
int same_kind(call *c);
int new_fuser(call *c);
int run_fused(call *c);

/* ---- kernel.c ---- */

extern const object_type program_type;

int describe_compiler(call *c);
int compile_source(call *c);
int new_program(call *c);
int launch_program(call *c);

#endif
