#include "binding.h"

const entry text_functions[] = {{NULL}};
