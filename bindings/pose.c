#include "binding.h"

const entry pose_functions[] = {{NULL}};
