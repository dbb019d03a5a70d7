#include "binding.h"

const entry numbers_functions[] = {{NULL}};
