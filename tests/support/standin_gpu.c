/* Stands in for a GPU behind the CUDA driver API or, with -DHIP, the HIP runtime. It is strict about what it is
 * passed, and its kernel is the probe's own HIP source, compiled for the CPU and put before this file.
 *
 * STANDIN_GPUS   how many there are (2)
 * STANDIN_FAULT  FUNCTION=CODE, FUNCTION=hang, FUNCTION=crash, kernel=wrong or kernel=idle
 * STANDIN_ON     the only device that has the fault
 * STANDIN_GFX    the HIP target
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef HIP
#define NAMED(cuda, hip) hip
#else
#define NAMED(cuda, hip) cuda
#endif
#define NEED(condition, code) if (!(condition)) return code
#define ENTER int injected = fault(__func__); NEED(!injected, injected)
#define ENTER_READY ENTER; NEED(count, 3)
#define ENTER_ON_DEVICE ENTER_READY; NEED(current >= 0, 201)

static int count, current = -1, physical[64];
static unsigned *memory;
static size_t allocated;
static char module, function, contexts[64];

static const char *setting(const char *name, const char *otherwise) { return getenv(name) ? getenv(name) : otherwise; }

static const char *fault_of(const char *name) {
    const char *wanted = setting("STANDIN_FAULT", ""), *on = getenv("STANDIN_ON");
    size_t size = strlen(name);
    return strncmp(wanted, name, size) || wanted[size] != '=' || (on && atoi(on) != current) ? "" : wanted + size + 1;
}

static int fault(const char *name) {
    const char *what = fault_of(name);
    while (!strcmp(what, "hang")) pause();
    if (!strcmp(what, "crash")) raise(SIGSEGV);
    return atoi(what);
}

int NAMED(cuInit, hipInit)(unsigned flags) {
    ENTER;
    NEED(!flags, 1);
#ifdef HIP
    NEED(getenv("STANDIN_NO_NODES") || !access("/dev/kfd", R_OK | W_OK), 100);
#endif
    int all = atoi(setting("STANDIN_GPUS", "2"));
    char *visible = getenv(NAMED("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"));
    for (count = 0; !visible && count < all; count++) physical[count] = count;
    for (char *item = visible ? strtok(strdup(visible), ",") : 0; item; item = strtok(0, ",")) {
        if (*item < '0' || *item > '9' || atoi(item) >= all) break;
        physical[count++] = atoi(item);
    }
    return count ? 0 : 100;
}

int NAMED(cuDriverGetVersion, hipRuntimeGetVersion)(int *version) { ENTER; *version = NAMED(12080, 60342134); return 0; }
int NAMED(cuDeviceGetCount, hipGetDeviceCount)(int *out) { ENTER_READY; *out = count; return 0; }

int NAMED(cuDeviceGetName, hipDeviceGetName)(char *name, int size, int device) {
    ENTER_READY;
    NEED(device < count, 101);
    snprintf(name, size, "Stand-in %d", physical[device]);
    return 0;
}

int NAMED(cuDeviceTotalMem_v2, hipDeviceTotalMem)(size_t *size, int device) { ENTER_READY; *size = 80ull << 30; return 0; }

int NAMED(cuMemAlloc_v2, hipMalloc)(void **pointer, size_t size) {
    ENTER_ON_DEVICE;
    memory = calloc(1, allocated = size);
    *pointer = (void *)0x7f1200000000; /* not readable by the host, and not whole in 32 bits */
    return 0;
}

#define IS_OURS(pointer, size) (memory && (pointer) == 0x7f1200000000 && (size) <= allocated)
int NAMED(cuMemFree_v2, hipFree)(uint64_t pointer) { ENTER_ON_DEVICE; NEED(IS_OURS(pointer, 0), 1); memory = 0; return 0; }

int NAMED(cuMemcpyHtoD_v2, hipMemcpyHtoD)(uint64_t to, void *from, size_t size) {
    ENTER_ON_DEVICE;
    NEED(IS_OURS(to, size), 1);
    memcpy(memory, from, size);
    return 0;
}

int NAMED(cuMemcpyDtoH_v2, hipMemcpyDtoH)(void *to, uint64_t from, size_t size) {
    ENTER_ON_DEVICE;
    NEED(IS_OURS(from, size), 1);
    memcpy(to, memory, size);
    return 0;
}

int NAMED(cuModuleLoadData, hipModuleLoadData)(void **out, const unsigned char *code) {
    ENTER_ON_DEVICE;
#ifdef HIP
    NEED(!memcmp(code, "\177ELF", 4) && code[18] == 224, 200); /* for an AMD GPU */
    NEED(code[48] == (strstr(setting("STANDIN_GFX", "gfx942"), "gfx942") ? 0x4c : 0x3f), 209); /* or gfx90a */
#else
    if (!memcmp(code, "\177ELF", 4)) { /* for an NVIDIA GPU, and for sm_90 in either layout of the flags */
        NEED(code[18] == 190 && (code[48] == 90 || code[49] == 90), 209);
    } else {
        NEED(strstr((const char *)code, ".entry scale("), 218);
    }
#endif
    *out = &module;
    return 0;
}

int NAMED(cuModuleUnload, hipModuleUnload)(void *loaded) { ENTER_ON_DEVICE; return loaded == &module ? 0 : 400; }

int NAMED(cuModuleGetFunction, hipModuleGetFunction)(void **out, void *loaded, const char *name) {
    ENTER_ON_DEVICE;
    NEED(loaded == &module && (!strcmp(name, "scale") || !strcmp(name, "scale_01")), 500); /* as Triton 2 names it */
    *out = &function;
    return 0;
}

int NAMED(cuLaunchKernel, hipModuleLaunchKernel)(void *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
        unsigned by, unsigned bz, unsigned shared, void *stream, void **parameters, void **extra) {
    ENTER_ON_DEVICE;
    NEED(kernel == &function && gy * gz * by * bz == 1 && bx <= 1024 && !shared && !stream && !extra, 1);
    NEED(IS_OURS(*(uint64_t *)parameters[0], gx * bx * 4), 700);
    NEED(strcmp(fault_of("kernel"), "idle"), 0);
    for (blockDim.x = bx, blockIdx.x = 0; blockIdx.x < gx; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < bx; threadIdx.x++) scale(memory, *(unsigned *)parameters[1]);
    if (!strcmp(fault_of("kernel"), "wrong")) memory[1000] ^= 1;
    return 0;
}

int NAMED(cuCtxSynchronize, hipDeviceSynchronize)(void) { ENTER_ON_DEVICE; return 0; }

#ifdef HIP
int hipSetDevice(int device) { current = device; ENTER_READY; return device < count ? 0 : 101; }

int hipGetDevicePropertiesR0600(char *properties, int device) {
    ENTER_READY;
    memset(properties, 0, 1472);
    strcpy(properties, "gfx000, a name to mislead");
    strcpy(properties + 1160, setting("STANDIN_GFX", "gfx942:sramecc+:xnack-"));
    return 0;
}
#else
int cuDeviceGet(int *device, int index) { ENTER_READY; NEED(index < count, 101); *device = index; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { ENTER_READY; *value = which == 75 ? 9 : which == 76 ? 0 : -1; return 0; }
int cuDeviceGetUuid(char *uuid, int device) { ENTER_READY; memset(uuid, 0x11 * physical[device], 16); return 0; }
int cuDevicePrimaryCtxRetain(char **context, int device) { current = device; int code = fault(__func__); current = -1; *context = contexts + device; return code; }
int cuDevicePrimaryCtxRelease_v2(int device) { ENTER_READY; current = -1; return 0; }
int cuCtxSetCurrent(char *context) { ENTER_READY; NEED(context >= contexts && context < contexts + count, 201); current = context - contexts; return 0; }
#endif
