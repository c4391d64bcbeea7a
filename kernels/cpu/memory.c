/* The CPU back end's buffers. Each follows a header that says where it came from. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/cpu/cpu.h"

#define HUGE_PAGE_BYTES (2 * MIB)

struct header {
    alignas(256) size_t mapped_bytes; /* 0 if it is from the heap */
};

/* The mapping starts on a huge page and ends where it must, so its tail gets small pages and nothing is wasted. */
static struct header *map_huge(size_t bytes)
{
    bytes = align_up(bytes, (uint64_t)sysconf(_SC_PAGESIZE));
    char *mapping = mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    size_t lead = align_up((uintptr_t)mapping, HUGE_PAGE_BYTES) - (uintptr_t)mapping;
    if (lead > 0)
        munmap(mapping, lead);
    munmap(mapping + lead + bytes, HUGE_PAGE_BYTES - lead);

    struct header *header = (void *)(mapping + lead);
    madvise(header, bytes, MADV_HUGEPAGE);
    header->mapped_bytes = bytes;
    return header;
}

static struct header *take_from_heap(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, alignof(struct header), bytes) != 0)
        return NULL;
    struct header *header = memory;
    header->mapped_bytes = 0;
    return header;
}

void *cpu_allocate(struct backend *backend, size_t bytes)
{
    (void)backend;
    if (bytes > PTRDIFF_MAX)
        return NULL;
    bytes += sizeof(struct header);
    struct header *header = bytes >= HUGE_PAGE_BYTES ? map_huge(bytes) : take_from_heap(bytes);
    return header ? header + 1 : NULL;
}

void cpu_release(struct backend *backend, void *memory)
{
    (void)backend;
    if (!memory)
        return;
    struct header *header = (struct header *)memory - 1;
    if (header->mapped_bytes)
        munmap(header, header->mapped_bytes);
    else
        free(header);
}
