#include "binding.h"

const entry graph_functions[] = {{NULL}};
