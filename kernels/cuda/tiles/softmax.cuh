// What both families share of attention's softmax, which takes a few keys at a time (an online softmax).
//
// A query's weights are taken against a base, which starts from its first keys and moves only when a weight would not
// fit the type. So most steps have no maximum, shuffle or rescaling, and all their work hides behind the exponentials.
#pragma once

#include <cfloat>

#include "fragments.cuh"

// In powers of two, the base's own weight. It leaves float16 room above, and keeps enough digits below.
template <class T> constexpr float BASE_WEIGHT = is_float16<T> ? -4 : 0;
// The bits of the least weight that is too large: float16's largest, and 2^40.
template <class T> constexpr uint32_t TOO_LARGE = is_float16<T> ? 0x7BFF : 0x5380;
// Past this, a base cannot join the offset without losing digits, and hidden keys' scores may count beside it.
constexpr float FAR_BASE = 0x1p20F;

// A query whose scores are all -inf has no weights, and gives 0.
DEVICE float reciprocal_of_total(float total) { return total == 0 ? 0 : __fdividef(1, total); }
