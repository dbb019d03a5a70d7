#include "binding.h"

const entry png_functions[] = {{NULL}};
