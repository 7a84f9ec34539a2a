/* The cache on disk: a file for each entry, which holds its data and then a digest of them. An
 * entry is renamed into place, so readers and other writers never see half of one. */
#include "core/common/folders.h"
#include "device.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_ENTRY_BYTES (1 << 28)

static char *entry_path(const qmat_device *device, uint64_t key)
{
    if (!device->context->cache_dir)
        return NULL;
    const struct qmat_device_info *info = &device->found->info;
    const uint64_t name = qmat_digest(0, info->name, strlen(info->name) + 1);
    return qmat_string("%s/%s-%016" PRIx64 "/%016" PRIx64, device->context->cache_dir,
                       info->runtime, qmat_digest(name, info->driver, strlen(info->driver)), key);
}

static void *read_entry(FILE *file, uint64_t key, size_t *bytes)
{
    struct stat status;
    uint64_t digest;
    if (fstat(fileno(file), &status) != 0 || status.st_size <= (off_t) sizeof digest ||
        status.st_size > MAX_ENTRY_BYTES)
        return NULL;
    *bytes = (size_t) status.st_size - sizeof digest;
    void *data = malloc(*bytes);
    if (data && fread(data, *bytes, 1, file) == 1 && fread(&digest, sizeof digest, 1, file) == 1 &&
        digest == qmat_digest(key, data, *bytes))
        return data;
    free(data);
    return NULL;
}

void *qmat_cache_load(const qmat_device *device, uint64_t key, size_t *bytes)
{
    char *path = entry_path(device, key);
    FILE *file = path ? fopen(path, "rbe") : NULL;
    void *data = file ? read_entry(file, key, bytes) : NULL;
    if (file)
        (void) fclose(file);
    if (!data)
        *bytes = 0;
    free(path);
    return data;
}

static bool write_entry(char *temporary, const char *path, uint64_t key, const void *data,
                        size_t bytes)
{
    qmat_make_parents(temporary);
    const int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return false;
    const uint64_t digest = qmat_digest(key, data, bytes);
    const bool written = write(file, data, bytes) == (ssize_t) bytes &&
                         write(file, &digest, sizeof digest) == (ssize_t) sizeof digest;
    if (close(file) == 0 && written && rename(temporary, path) == 0)
        return true;
    const int cause = errno;
    (void) unlink(temporary);
    errno = cause;
    return false;
}

void qmat_cache_store(const qmat_device *device, uint64_t key, const void *data, size_t bytes)
{
    char *path = entry_path(device, key);
    char *temporary = path ? qmat_string("%s.XXXXXX", path) : NULL;
    if (temporary && !write_entry(temporary, path, key, data, bytes))
        qmat_log(device, QMAT_LOG_INFO, "cannot write the cache entry %s: %m", path);
    free(temporary);
    free(path);
}
