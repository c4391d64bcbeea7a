/* The emulated cards and their memory, which they share. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/base.h"
#include "tests/emulator/cuda_runtime.h"

enum { CARD_COUNT = 2, CARD_BYTES = GIB, ALIGNMENT = 256, RANGE_LIMIT = 4096 };

/* Few enough that small tests reach both ways of attending, and enough for heats in choosing. */
enum { MULTIPROCESSOR_COUNT = 16 };

struct ranges {
    struct range {
        uint8_t *start;
        size_t bytes;
    } all[RANGE_LIMIT];
    size_t count;
};

static struct ranges allocated, pinned;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool add_range(struct ranges *ranges, void *start, size_t bytes)
{
    pthread_mutex_lock(&lock);
    bool has_room = ranges->count < RANGE_LIMIT;
    if (has_room)
        ranges->all[ranges->count++] = (struct range){start, bytes};
    pthread_mutex_unlock(&lock);
    return has_room;
}

/* The range that holds those bytes. Its start is NULL if there is none. */
static struct range find_range(struct ranges *ranges, const void *address, size_t bytes, bool removes)
{
    struct range found = {0};
    pthread_mutex_lock(&lock);
    for (struct range *range = ranges->all + ranges->count; !found.start && range-- > ranges->all;) {
        size_t offset = (uintptr_t)address - (uintptr_t)range->start;
        if (offset >= range->bytes || bytes > range->bytes - offset)
            continue;
        found = *range;
        if (removes)
            *range = ranges->all[--ranges->count];
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static bool is_on_card(const void *address, size_t bytes)
{
    return find_range(&allocated, address, bytes, false).start;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    *count = visible && !*visible ? 0 : CARD_COUNT;
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int card)
{
    *properties = (cudaDeviceProp){"emulated card", MULTIPROCESSOR_COUNT};
    return card < CARD_COUNT ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = *total_bytes = CARD_BYTES;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t bytes)
{
    size_t page_bytes = sysconf(_SC_PAGESIZE), usable_bytes = align_up(bytes, page_bytes);
    if (bytes > CARD_BYTES)
        return cudaErrorMemoryAllocation;
    uint8_t *pages = mmap(NULL, usable_bytes + page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return cudaErrorMemoryAllocation;
    mprotect(pages + usable_bytes, page_bytes, PROT_NONE);
    memset(pages, 0xff, usable_bytes);
    *memory = pages + usable_bytes - align_up(bytes, ALIGNMENT);
    return add_range(&allocated, *memory, bytes) ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void *memory)
{
    struct range range = find_range(&allocated, memory, 1, true);
    size_t page_bytes = sysconf(_SC_PAGESIZE);
    if (range.start)
        munmap(range.start - (uintptr_t)range.start % page_bytes, align_up(range.bytes, page_bytes) + page_bytes);
    return range.start == memory ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind direction, cudaStream_t stream)
{
    (void)stream;
    if (is_on_card(to, bytes) != (direction != cudaMemcpyDeviceToHost) ||
        is_on_card(from, bytes) != (direction != cudaMemcpyHostToDevice))
        return cudaErrorInvalidValue;
    memcpy(to, from, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream)
{
    (void)stream;
    if (!is_on_card(to, bytes))
        return cudaErrorInvalidValue;
    memset(to, byte, bytes);
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *host, size_t bytes, unsigned flags)
{
    (void)flags;
    bool is_new = !find_range(&pinned, host, 1, false).start;
    return is_new && add_range(&pinned, host, bytes) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaHostUnregister(void *host)
{
    return find_range(&pinned, host, 1, true).start ? cudaSuccess : cudaErrorInvalidValue;
}
