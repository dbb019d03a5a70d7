/* The part of vlakern.h for capture, timing and users' kernels. */
#ifndef VLAKERN_WORKBENCH_H
#define VLAKERN_WORKBENCH_H

#endif
