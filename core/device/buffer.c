/* Buffers: a size, and the runtime's memory. */
#include "device.h"

#include <stdlib.h>

/* Keeps sums of offsets and sizes, here and in runtimes, far from overflow. */
#define MAX_BUFFER_BYTES (UINT64_C(1) << 56)

uint64_t qmat_device_get_max_buffer(const qmat_device *device)
{
    if (!device)
        return 0;
    const struct qmat_runtime *runtime = device->runtime;
    return runtime->max_allocation ? runtime->max_allocation(device->handle) : MAX_BUFFER_BYTES;
}

enum qmat_status qmat_device_get_free_memory(qmat_device *device, uint64_t *bytes)
{
    REQUIRE(device && bytes, "the device or the place for the size is NULL");
    TRY(check_process(device));
    if (device->extension.get_free_memory) {
        const enum qmat_status status = device->extension.get_free_memory(device->handle, bytes);
        if (status != QMAT_UNSUPPORTED)
            return status;
    }
    const uint64_t total = device->found->info.memory_bytes;
    const uint64_t allocated = device->allocated_bytes;
    *bytes = total - MIN(allocated, total);
    return QMAT_OK;
}

/* `native` is for a wrapped buffer, and `data` for a pinned one. */
static enum qmat_status get_memory(qmat_buffer *buffer, const void *native, void **data)
{
    qmat_device *device = buffer->device;
    const struct qmat_runtime *runtime = device->runtime;
    const uint64_t limit = native ? MAX_BUFFER_BYTES : qmat_device_get_max_buffer(device);
    if (buffer->bytes > limit)
        return FAIL(QMAT_NO_MEMORY,
                    "%" PRIu64 " bytes are more than the device's limit of %" PRIu64
                    " for one allocation",
                    buffer->bytes, limit);
    if (buffer->bytes == 0)
        return QMAT_OK;
    if (buffer->kind == BUFFER_WRAPPED)
        return runtime->wrap(device->handle, native, buffer->bytes, &buffer->memory);
    if (buffer->kind == BUFFER_PINNED)
        return device->extension.allocate_pinned(device->handle, buffer->bytes, &buffer->memory,
                                                 data);
    TRY(runtime->allocate(device->handle, buffer->bytes, &buffer->memory));
    device->allocated_bytes += buffer->bytes;
    return QMAT_OK;
}

static enum qmat_status create(qmat_buffer wanted, const void *native, void **data,
                               qmat_buffer **buffer)
{
    TRY(check_process(wanted.device));
    qmat_buffer *created = malloc(sizeof *created);
    if (!created)
        return NO_MEMORY();
    *created = wanted;
    const enum qmat_status status = get_memory(created, native, data);
    if (status == QMAT_OK)
        *buffer = created;
    else
        free(created);
    return status;
}

enum qmat_status qmat_buffer_create(qmat_device *device, uint64_t bytes, qmat_buffer **buffer)
{
    REQUIRE(buffer, "the place for the buffer is NULL");
    *buffer = NULL;
    REQUIRE(device, "the device is NULL");
    return create((qmat_buffer){device, NULL, bytes, BUFFER_DEVICE}, NULL, NULL, buffer);
}

enum qmat_status qmat_buffer_create_pinned(qmat_device *device, uint64_t bytes,
                                           qmat_buffer **buffer, void **data)
{
    REQUIRE(buffer && data, "the place for the buffer or for its address is NULL");
    *buffer = NULL;
    *data = NULL;
    REQUIRE(device, "the device is NULL");
    TRY(check_process(device));
    if (!device->extension.allocate_pinned)
        return FAIL(QMAT_UNSUPPORTED, "runtime %s has no pinned memory", device->runtime->name);
    return create((qmat_buffer){device, NULL, bytes, BUFFER_PINNED}, NULL, data, buffer);
}

enum qmat_status qmat_buffer_wrap(qmat_device *device, const void *native, uint64_t bytes,
                                  qmat_buffer **buffer)
{
    REQUIRE(buffer, "the place for the buffer is NULL");
    *buffer = NULL;
    REQUIRE(device && device->adopted, "only a device that the host created takes its memory");
    REQUIRE(native, "the host's buffer is NULL");
    return create((qmat_buffer){device, NULL, bytes, BUFFER_WRAPPED}, native, NULL, buffer);
}

void qmat_buffer_destroy(qmat_buffer *buffer)
{
    if (buffer && buffer->bytes && !is_inherited(buffer->device))
        buffer->device->runtime->free(buffer->device->handle, buffer->memory);
    if (buffer && buffer->kind == BUFFER_DEVICE)
        buffer->device->allocated_bytes -= buffer->bytes;
    free(buffer);
}

enum qmat_status qmat_check_range(const qmat_buffer *buffer, uint64_t offset, uint64_t bytes)
{
    REQUIRE(buffer, "the buffer is NULL");
    TRY(check_process(buffer->device));
    REQUIRE(offset <= buffer->bytes && bytes <= buffer->bytes - offset,
            "%" PRIu64 " bytes at offset %" PRIu64 " reach outside a buffer of %" PRIu64, bytes,
            offset, buffer->bytes);
    return QMAT_OK;
}

enum qmat_status qmat_buffer_write(qmat_buffer *buffer, uint64_t offset, const void *data,
                                   uint64_t bytes)
{
    TRY(qmat_check_range(buffer, offset, bytes));
    if (bytes == 0)
        return QMAT_OK;
    REQUIRE(data, "the data are NULL");
    REQUIRE(buffer->kind != BUFFER_PINNED, PINNED);
    const qmat_device *device = buffer->device;
    return device->runtime->write(device->handle, buffer->memory, offset, data, bytes);
}

enum qmat_status qmat_buffer_read(const qmat_buffer *buffer, uint64_t offset, void *data,
                                  uint64_t bytes)
{
    TRY(qmat_check_range(buffer, offset, bytes));
    if (bytes == 0)
        return QMAT_OK;
    REQUIRE(data, "the place for the data is NULL");
    REQUIRE(buffer->kind != BUFFER_PINNED, PINNED);
    const qmat_device *device = buffer->device;
    return device->runtime->read(device->handle, buffer->memory, offset, data, bytes);
}
