/* Sorting and searching, on keys. */
#include "cpu.h"
#include "order.h"

enum { FEW = 64 }; /* positions that are found by insertion */

typedef struct {
    uint64_t key;
    int64_t position;
} record;

/* At most VK_RUN of them. */
VK_VECTORIZED static void load_keys(uint64_t *keys, const vk_operand *from, int64_t offset, int64_t count) {
    vk_dtype dtype = from->dtype;
    if (vk_is_float(dtype)) {
        double buffer[VK_RUN];
        const double *x = vk_cpu_read(VK_FLOAT64, buffer, from, offset, 1, count);
        for (int64_t i = 0; i < count; i++) keys[i] = vk_real_key(x[i], dtype);
    } else {
        const int64_t *x = vk_cpu_read(VK_INT64, keys, from, offset, 1, count);
        for (int64_t i = 0; i < count; i++) keys[i] = vk_whole_key(x[i], dtype);
    }
}

/* Puts a record among the first `kept` of the order, if it belongs there. Positions come in turn. */
static inline void insert(record *records, int64_t kept, record arrival) {
    if (arrival.position > kept && arrival.key >= records[kept - 1].key) return;
    int64_t at = vk_min(arrival.position, kept) - 1;
    for (; at > 0 && records[at - 1].key > arrival.key; at--) records[at] = records[at - 1];
    records[at] = arrival;
}

/* One pass for each byte in which the keys differ. Returns the array that holds the result. */
static record *sort_by_radix(record *records, record *spare, int64_t count) {
    uint64_t differing = 0;
    for (int64_t i = 1; i < count; i++) differing |= records[i].key ^ records[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(differing >> shift & 0xFF)) continue;
        int64_t next[257] = {0};
        for (int64_t i = 0; i < count; i++) next[1 + (records[i].key >> shift & 0xFF)]++;
        for (int byte = 1; byte < 256; byte++) next[byte] += next[byte - 1];
        for (int64_t i = 0; i < count; i++) spare[next[records[i].key >> shift & 0xFF]++] = records[i];
        record *sorted = spare;
        spare = records;
        records = sorted;
    }
    return records;
}

static void sort_line(const vk_sort_args *args, int64_t line, record *records) {
    int64_t length = args->length, kept = args->count;
    uint64_t keys[VK_RUN], flip = args->descending ? UINT64_MAX : 0;
    for (int64_t start = 0; start < length; start += VK_RUN) {
        int64_t count = vk_min(VK_RUN, length - start);
        load_keys(keys, &args->in, line * length + start, count);
        for (int64_t i = 0; i < count; i++) {
            record arrival = {keys[i] ^ flip, start + i + 1};
            if (kept <= FEW) insert(records, kept, arrival);
            else records[start + i] = arrival;
        }
    }
    const record *sorted = kept <= FEW ? records : sort_by_radix(records, records + length, length);
    for (int64_t i = 0; i < args->count; i++) args->order[line * args->count + i] = sorted[i].position;
}

static void sort_lines(const vk_sort_args *args, int64_t first, int64_t step, record *records) {
    for (int64_t line = first; line < args->lines; line += step) sort_line(args, line, records);
}

vk_outcome vk_cpu_sort(vk_launch *launch, const vk_sort_args *args) {
    bool threaded = args->lines > 1 && args->lines * args->length > VK_WORTH_THREADS / 8;
    int64_t tasks = threaded ? vk_min(omp_get_max_threads(), args->lines) : 1;
    int64_t share = args->count <= FEW ? FEW : 2 * args->length;
    record *records = vk_take_scratch(launch, share * tasks, sizeof(record));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    VK_EACH_TASK(task, tasks, threaded, sort_lines(args, task, tasks, records + share * task));
    return VK_DONE;
}

static void search(const vk_search_args *args, int64_t at) {
    int64_t line = at / args->count * args->length, low = 0, high = args->length;
    uint64_t wanted, key;
    load_keys(&wanted, &args->values, at, 1);
    while (low < high) {
        int64_t middle = (low + high) / 2;
        load_keys(&key, &args->sorted, line + middle, 1);
        if (args->right ? key <= wanted : key < wanted) low = middle + 1;
        else high = middle;
    }
    args->out[at] = low + 1;
}

vk_outcome vk_cpu_search(vk_launch *launch, const vk_search_args *args) {
    int64_t count = args->lines * args->count;
    VK_EACH_TASK(at, count, count > VK_WORTH_THREADS / 32, search(args, at));
    return VK_DONE;
}
