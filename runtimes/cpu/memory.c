#include "memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
};

uint64_t cpu_memory_bytes(void)
{
    return (uint64_t) sysconf(_SC_PHYS_PAGES) * (uint64_t) sysconf(_SC_PAGESIZE);
}

enum qmat_status cpu_allocate(uint64_t bytes, void **memory)
{
    /* A system that overcommits would grant more than it has, and later kill the host. */
    bool possible = bytes <= cpu_memory_bytes() && bytes == (size_t) bytes;
    if (!possible || posix_memalign(memory, CACHE_LINE, bytes))
        return qmat_fail(QMAT_NO_MEMORY, "cannot allocate %" PRIu64 " bytes of host memory", bytes);
    return QMAT_OK;
}
