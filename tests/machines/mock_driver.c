/* Stands in for libcuda.so.1, with CARDS cards. The compiler's -D options say how it behaves. */
#ifndef STATUS
#define STATUS 0
#endif
#ifndef VERSION
#define VERSION 99000
#endif
#ifndef POOLS
#define POOLS 1
#endif
#ifndef CARDS
#define CARDS 1
#endif
#ifndef CARD
#define CARD 90
#endif

static int give(int *to, int value) {
    *to = value;
    return STATUS;
}

int cuInit(unsigned flags) { return STATUS; }
int cuDriverGetVersion(int *version) { return give(version, VERSION); }
int cuDeviceGetCount(int *count) { return give(count, CARDS); }
int cuDeviceGet(int *card, int number) { return give(card, number); }

int cuDeviceGetAttribute(int *value, int attribute, int card) {
    enum { MAJOR = 75, MINOR = 76, MEMORY_POOLS = 115 };
    return give(value, attribute == MAJOR   ? CARD / 10
                       : attribute == MINOR ? CARD % 10
                                            : attribute == MEMORY_POOLS && POOLS);
}

int cuGetErrorString(int status, const char **text) {
    *text = "the mock's own words";
    return 0;
}

int cuGetErrorName(int status, const char **text) { return cuGetErrorString(status, text); }
