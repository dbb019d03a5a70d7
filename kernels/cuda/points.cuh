// What sampling and the searches for neighbours share.
#pragma once

#include "cuda.cuh"

// Never fused with the addition that follows, as the CPU's is not.
DEVICE float square(float x) { return __fmul_rn(x, x); }
DEVICE double square(double x) { return __dmul_rn(x, x); }

// Integers that are ordered as squared distances are, with NaN last. Arithmetic gives only one NaN of float.
DEVICE int key_of(float distance) { return __float_as_int(distance); }
DEVICE long long key_of(double distance) { return isnan(distance) ? INT64_MAX : __double_as_longlong(distance); }
DEVICE float distance_of(int key) { return __int_as_float(key); }
DEVICE double distance_of(long long key) { return __longlong_as_double(key); }

template <class Real> using key_type = std::conditional_t<sizeof(Real) == 4, int, long long>;

template <class Real> struct cloud {
    const Real *data;
    uint32_t count;
    int64_t width;

    DEVICE cloud(const vk_planes &planes, int64_t number)
        : data(static_cast<const Real *>(planes.data) + number * planes.width * planes.count),
          count((uint32_t)planes.count), width(planes.width) {}

    DEVICE Real coordinate(uint32_t position, int64_t axis) const { return data[axis * count + position]; }
};

// The usual width, whose coordinates are kept in registers.
constexpr int SPACE = 3;

// A point from which distances are taken. A SPATIAL one has SPACE coordinates, and another any number.
template <class Real, bool SPATIAL> struct centre {
    cloud<Real> home;
    uint32_t position;
    Real held[SPACE];

    DEVICE centre(const cloud<Real> &points, uint32_t at) : home(points), position(at) {
        for (int axis = 0; axis < SPACE && SPATIAL; axis++) held[axis] = points.coordinate(at, axis);
    }

    DEVICE Real squared_distance(const Real (&point)[SPACE]) const {
        Real sum = square(point[0] - held[0]);
        for (int axis = 1; axis < SPACE; axis++) sum += square(point[axis] - held[axis]);
        return sum;
    }

    template <int N> DEVICE void measure(const cloud<Real> &points, const uint32_t (&at)[N], Real (&out)[N]) const {
        if constexpr (SPATIAL) {
            for (int i = 0; i < N; i++) out[i] = squared_distance(centre(points, at[i]).held);
        } else {
            for (Real &sum : out) sum = 0;
            for (int64_t axis = 0; axis < points.width; axis++) {
                Real from = home.coordinate(position, axis);
                for (int i = 0; i < N; i++) out[i] += square(points.coordinate(at[i], axis) - from);
            }
        }
    }
};

// Calls body(Real(), spatial) with the points' type, and whether they are float32 and SPACE wide.
template <class Body> vk_outcome with_point_type(const vk_planes &points, Body body) {
    if (points.dtype == VK_FLOAT64) return body(double(), std::false_type());
    return points.width == SPACE ? body(float(), std::true_type()) : body(float(), std::false_type());
}
