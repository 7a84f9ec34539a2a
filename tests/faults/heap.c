#undef _FORTIFY_SOURCE /* which would define some of these functions inline */

#include "heap.h"

#include "interpose.h"
#include "sites.h"
#include "tests/support/tap.h"
#include "tools/harness/util.h"

#include <dirent.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    uintptr_t start, bytes;
} code[64];
static atomic_size_t code_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const void *live[1024];
static atomic_size_t live_count;

static int add_library(struct dl_phdr_info *library, size_t size, void *data)
{
    (void) size, (void) data;
    for (size_t i = 0; strstr(library->dlpi_name, "/.libs/") && i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && code_count < COUNT_OF(code)) {
            code[code_count].start = library->dlpi_addr + segment->p_vaddr;
            code[code_count].bytes = segment->p_memsz;
            code_count++;
        }
    }
    return 0;
}

void heap_watch(void)
{
    dl_iterate_phdr(add_library, NULL);
}

size_t heap_live_blocks(void)
{
    return live_count;
}

UNCHECKED static bool is_watched(const void *caller)
{
    for (size_t i = 0; i < code_count; i++) {
        if ((uintptr_t) caller - code[i].start < code[i].bytes)
            return true;
    }
    return false;
}

UNCHECKED static bool fails(const void *caller, const char *function)
{
    if (!is_watched(caller) || !site_fails(HOST_MEMORY, function))
        return false;
    errno = ENOMEM;
    return true;
}

UNCHECKED static void *remember(const void *caller, void *block)
{
    if (!block || !is_watched(caller))
        return block;
    if (live_count >= COUNT_OF(live) / 2)
        tap_bail_out("%zu blocks are in use", (size_t) live_count);
    pthread_mutex_lock(&lock);
    live[live_count++] = block;
    pthread_mutex_unlock(&lock);
    return block;
}

UNCHECKED static void *forget(void *block)
{
    if (!block || !live_count)
        return block;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < live_count; i++) {
        if (live[i] == block)
            live[i] = live[--live_count];
    }
    pthread_mutex_unlock(&lock);
    return block;
}

/* LeakSanitizer knows the loader's lasting blocks by their caller, which is now this file. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
INTERPOSED int __lsan_is_turned_off(void)
{
    return 1;
}

#define CALLER __builtin_return_address(0)
#define FAILS() fails(CALLER, __func__)
#define ALLOCATE(function, ...) (FAILS() ? NULL : remember(CALLER, REAL(function)(__VA_ARGS__)))

UNCHECKED static void real_free(void *block)
{
    REAL(free)(block);
}

INTERPOSED void *malloc(size_t size)
{
    /* dlsym() frees the message of an earlier error, so free() must be found before there is one.
     */
    real_free(NULL);
    return ALLOCATE(malloc, size);
}

INTERPOSED void *calloc(size_t count, size_t size)
{
    return ALLOCATE(calloc, count, size);
}

INTERPOSED void *aligned_alloc(size_t alignment, size_t size)
{
    return ALLOCATE(aligned_alloc, alignment, size);
}

INTERPOSED void *realloc(void *block, size_t size)
{
    return ALLOCATE(realloc, forget(block), size);
}

INTERPOSED void *reallocarray(void *block, size_t count, size_t size)
{
    return ALLOCATE(reallocarray, forget(block), count, size);
}

INTERPOSED char *strdup(const char *text)
{
    return ALLOCATE(strdup, text);
}

INTERPOSED char *strndup(const char *text, size_t length)
{
    return ALLOCATE(strndup, text, length);
}

INTERPOSED void free(void *block)
{
    real_free(forget(block));
}

INTERPOSED int vasprintf(char **text, const char *format, va_list arguments)
{
    int length = FAILS() ? -1 : REAL(vasprintf)(text, format, arguments);
    remember(CALLER, length < 0 ? NULL : *text);
    return length;
}

INTERPOSED FILE *fopen(const char *path, const char *mode)
{
    return ALLOCATE(fopen, path, mode);
}

INTERPOSED int fclose(FILE *file)
{
    return REAL(fclose)(forget(file));
}

INTERPOSED int scandir(const char *folder, struct dirent ***entries,
                       int (*filter)(const struct dirent *),
                       int (*compare)(const struct dirent **, const struct dirent **))
{
    int count = FAILS() ? -1 : REAL(scandir)(folder, entries, filter, compare);
    for (int i = 0; i < count; i++)
        remember(CALLER, (*entries)[i]);
    remember(CALLER, count < 0 ? NULL : (void *) *entries);
    return count;
}

INTERPOSED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*start)(void *), void *argument)
{
    return FAILS() ? EAGAIN : REAL(pthread_create)(thread, attributes, start, argument);
}
