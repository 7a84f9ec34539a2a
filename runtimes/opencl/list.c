/* Recording into a list. */
#include "runtime.h"

#include <stdlib.h>

enum qmat_status ocl_list_create(void *handle, void **list)
{
    struct ocl_list *created = calloc(1, sizeof *created);
    if (!created)
        return NO_MEMORY();
    created->gpu = handle;
    *list = created;
    return QMAT_OK;
}

enum qmat_status ocl_list_reset(void *list)
{
    struct ocl_list *self = list;
    ocl_release_events(self);
    ocl_trim_scratch(self);
    self->count = 0;
    return QMAT_OK;
}

void ocl_list_destroy(void *list)
{
    struct ocl_list *self = list;
    ocl_list_reset(self);
    ocl_trim_scratch(self);
    free(self->commands);
    free(self);
}

struct ocl *ocl_list_device(const struct ocl_list *list)
{
    return list->gpu;
}

/* Nothing to do: an in-order queue has an implicit barrier after every command. */
void ocl_list_barrier(void *list)
{
    (void) list;
}

enum qmat_status ocl_list_cut(void *list)
{
    struct ocl_list *self = list;
    if (self->count > 0)
        self->commands[self->count - 1].flush = true;
    return QMAT_OK;
}

static enum qmat_status append(struct ocl_list *list, const struct command *command)
{
    if (list->count == list->capacity) {
        const size_t capacity = MAX(2 * list->capacity, 4);
        struct command *commands = reallocarray(list->commands, capacity, sizeof *commands);
        if (!commands)
            return NO_MEMORY();
        list->commands = commands;
        list->capacity = capacity;
    }
    list->commands[list->count++] = *command;
    return QMAT_OK;
}

enum qmat_status ocl_list_launch(struct ocl_list *list, const struct ocl_launch *launch)
{
    return append(list, &(struct command){.kind = LAUNCH, .launch = *launch});
}

enum qmat_status ocl_list_copy(void *list, void *to, uint64_t to_offset, void *from,
                               uint64_t from_offset, uint64_t bytes)
{
    return append(list, &(struct command){.kind = COPY,
                                          .to = ocl_buffer(to),
                                          .to_offset = to_offset,
                                          .from = ocl_buffer(from),
                                          .from_offset = from_offset,
                                          .bytes = bytes});
}

enum qmat_status ocl_list_upload(void *list, void *to, uint64_t offset, const void *data,
                                 uint64_t bytes)
{
    return append(list, &(struct command){.kind = UPLOAD,
                                          .to = ocl_buffer(to),
                                          .to_offset = offset,
                                          .data = (void *) data,
                                          .bytes = bytes});
}

enum qmat_status ocl_list_download(void *list, void *from, uint64_t offset, void *data,
                                   uint64_t bytes)
{
    return append(list, &(struct command){.kind = DOWNLOAD,
                                          .from = ocl_buffer(from),
                                          .from_offset = offset,
                                          .data = data,
                                          .bytes = bytes});
}
