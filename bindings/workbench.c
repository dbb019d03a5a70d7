#include "binding.h"

const entry workbench_functions[] = {{NULL}};
