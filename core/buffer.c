/* Buffers: a size, and the runtime's memory. */
#include "core.h"

#include <stdlib.h>

/* Keeps sums of offsets and sizes, here and in runtimes, far from overflow. */
#define MAX_BUFFER_BYTES (UINT64_C(1) << 56)

enum qmat_status qmat_buffer_create(qmat_device *device, uint64_t bytes, qmat_buffer **buffer)
{
    REQUIRE(buffer, "the place for the buffer is NULL");
    *buffer = NULL;
    REQUIRE(device, "the device is NULL");
    if (bytes > MAX_BUFFER_BYTES)
        return FAIL(QMAT_NO_MEMORY, "no device has %" PRIu64 " bytes of memory", bytes);

    qmat_buffer *created = malloc(sizeof *created);
    if (!created)
        return NO_MEMORY();
    *created = (qmat_buffer){.device = device, .bytes = bytes};
    const enum qmat_status status =
        bytes ? device->runtime->allocate(device->handle, bytes, &created->memory) : QMAT_OK;
    if (status == QMAT_OK)
        *buffer = created;
    else
        free(created);
    return status;
}

void qmat_buffer_destroy(qmat_buffer *buffer)
{
    if (buffer && buffer->bytes)
        buffer->device->runtime->free(buffer->device->handle, buffer->memory);
    free(buffer);
}

enum qmat_status qmat_buffer_write(qmat_buffer *buffer, uint64_t offset, const void *data,
                                   uint64_t bytes)
{
    TRY(qmat_check_range(buffer, offset, bytes));
    if (bytes == 0)
        return QMAT_OK;
    REQUIRE(data, "the data are NULL");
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
    const qmat_device *device = buffer->device;
    return device->runtime->read(device->handle, buffer->memory, offset, data, bytes);
}
