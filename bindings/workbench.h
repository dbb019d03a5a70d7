/* The workbench's bindings, which workbench.c lists. */
#ifndef VK_BINDING_WORKBENCH_H
#define VK_BINDING_WORKBENCH_H

#include "binding.h"

/* ---- capture.c ---- */

int record_capture(call *c);
int replay_capture(call *c);
int same_kind(call *c);

#endif
