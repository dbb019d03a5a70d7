// Describing arrays to the copy engine.
#include <dlfcn.h>

#include "pipeline.cuh"

// Found at run time, so that the library links where there is no driver.
static decltype(&cuTensorMapEncodeTiled) find_encoder() {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return driver ? (decltype(&cuTensorMapEncodeTiled))dlsym(driver, "cuTensorMapEncodeTiled") : nullptr;
}

bool sm90::map_array(CUtensorMap &map, const void *data, std::initializer_list<axis> axes) {
    static const auto encode = find_encoder();
    constexpr int64_t UNIT = 16 / sizeof(half_bits), LONGEST = 1 << 30;
    cuuint64_t sizes[5], strides[5];
    cuuint32_t boxes[5], steps[5], rank = 0;
    for (axis along : axes) {
        if (along.size == 1) along.stride = rank ? UNIT : 1;
        if (along.size > LONGEST || (rank ? !along.stride || along.stride % UNIT : along.stride != 1)) return false;
        sizes[rank] = along.size;
        strides[rank] = along.stride * sizeof(half_bits);
        boxes[rank] = along.box;
        steps[rank++] = 1;
    }
    CUtensorMapSwizzle swizzle = boxes[0] == 64   ? CU_TENSOR_MAP_SWIZZLE_128B
                                 : boxes[0] == 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                  : CU_TENSOR_MAP_SWIZZLE_NONE;
    return encode && is_aligned(data, 16) &&
           encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, rank, const_cast<void *>(data), sizes, strides + 1, boxes,
                  steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}
