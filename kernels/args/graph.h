/* The kernels behind vk.graph. */
#ifndef VK_ARGS_GRAPH_H
#define VK_ARGS_GRAPH_H

#include "common.h"

#define VK_GRAPH_KERNELS(X)

#endif
