#include "runtime.h"

#include "core/common/status.h"
#include "memory.h"
#include "queue.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct qmat_setting threads_setting = {
    .size = sizeof(threads_setting),
    .name = "cpu.threads",
    .help = "threads that compute; by default, one for each processor that the host may run on",
    .min = 1,
    .max = CPU_SETSIZE,
    .at_open = true,
};

static enum qmat_status find(qmat_finder *finder, void **instance)
{
    char name[128] = "processor", line[256];
    FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
    if (cpuinfo) {
        while (fgets(line, sizeof(line), cpuinfo))
            if (sscanf(line, "model name : %127[^\n]", name) == 1)
                break;
        fclose(cpuinfo);
    }
    *instance = NULL;
    /* With qmat's version as the driver, each upgrade would make a tuning file stale. */
    return qmat_device_found(finder,
                             QMAT_PARAMS(qmat_device_info, .name = name, .driver = "none",
                                         .kind = QMAT_DEVICE_CPU,
                                         .memory_bytes = cpu_memory_bytes()),
                             0);
}

static void do_nothing(void *unused)
{
    (void) unused;
}

static int allowed_processors(void)
{
    cpu_set_t allowed;
    /* This fails only where there are more processors than a set can hold. */
    return sched_getaffinity(0, sizeof(allowed), &allowed) ? CPU_SETSIZE : CPU_COUNT(&allowed);
}

static enum qmat_status allocate(void *handle, uint64_t bytes, void **memory)
{
    (void) handle;
    return cpu_allocate(bytes, memory);
}

static enum qmat_status allocate_pinned(void *handle, uint64_t bytes, void **memory, void **data)
{
    const enum qmat_status status = allocate(handle, bytes, memory);
    *data = status == QMAT_OK ? *memory : NULL;
    return status;
}

static enum qmat_status open_device(void *instance, size_t number, qmat_device *device,
                                    void **handle)
{
    (void) instance, (void) number;
    TRY(qmat_runtime_extend(device,
                            QMAT_PARAMS(qmat_runtime_extension, .allocate_pinned = allocate_pinned,
                                        .timestamp = cpu_list_timestamp,
                                        .get_timestamps = cpu_list_get_timestamps)));
    int64_t threads = qmat_setting_get(device, threads_setting.name, allowed_processors());
    struct cpu_queue *queue = NULL;
    enum qmat_status status = cpu_queue_create((size_t) threads, &queue);
    *handle = queue;
    return status;
}

static void close_device(void *handle)
{
    cpu_queue_destroy(handle);
}

static void free_memory(void *handle, void *memory)
{
    (void) handle;
    free(memory);
}

static enum qmat_status write_memory(void *handle, void *memory, uint64_t offset, const void *data,
                                     uint64_t bytes)
{
    (void) handle;
    memcpy((char *) memory + offset, data, bytes);
    return QMAT_OK;
}

static enum qmat_status read_memory(void *handle, void *memory, uint64_t offset, void *data,
                                    uint64_t bytes)
{
    (void) handle;
    memcpy(data, (const char *) memory + offset, bytes);
    return QMAT_OK;
}

struct copy {
    void *to;
    const void *from;
    size_t bytes;
};

static void run_copy(const void *arguments, struct cpu_pool *pool, void *scratch)
{
    (void) pool, (void) scratch;
    const struct copy *copy = arguments;
    memcpy(copy->to, copy->from, copy->bytes);
}

static enum qmat_status record_copy(void *list, void *to, uint64_t to_offset, void *from,
                                    uint64_t from_offset, uint64_t bytes)
{
    struct copy copy = {(char *) to + to_offset, (const char *) from + from_offset, bytes};
    return cpu_list_add(list, run_copy, &copy, sizeof(copy), 0);
}

/* The host's memory is like any other here. */
static enum qmat_status record_upload(void *list, void *to, uint64_t offset, const void *data,
                                      uint64_t bytes)
{
    return record_copy(list, to, offset, (void *) data, 0, bytes);
}

static enum qmat_status record_download(void *list, void *from, uint64_t offset, void *data,
                                        uint64_t bytes)
{
    return record_copy(list, data, 0, from, offset, bytes);
}

const struct qmat_runtime cpu_runtime = {
    .size = sizeof(cpu_runtime),
    .name = "cpu",
    .settings = (const struct qmat_setting *const[]){&threads_setting, NULL},
    .find = find,
    .release = do_nothing,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .free = free_memory,
    .write = write_memory,
    .read = read_memory,
    .list_create = cpu_list_create,
    .list_destroy = cpu_list_destroy,
    .list_reset = cpu_list_reset,
    .barrier = do_nothing, /* commands never overlap */
    .copy = record_copy,
    .upload = record_upload,
    .download = record_download,
    .submit = cpu_list_submit,
    .wait = cpu_list_wait,
    .elapsed = cpu_list_elapsed,
};
