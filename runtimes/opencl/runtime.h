/* What the files of the runtime share. */
#ifndef QMAT_OPENCL_RUNTIME_H
#define QMAT_OPENCL_RUNTIME_H

#include "ocl.h"

#include <pthread.h>

struct found_device {
    cl_platform_id platform;
    cl_device_id id;
    struct ocl_info info;
};

struct instance {
    struct ocl_api api;
    struct found_device *devices;
    size_t device_count;
};

/* One queue, in order, carries all lists and transfers: OpenCL leaves it undefined what happens
 * when two queues touch one buffer, even in different places. */
struct ocl {
    const struct ocl_api *api;
    qmat_device *device;
    cl_device_id id;
    struct ocl_info info;
    cl_context context;
    cl_command_queue queue;

    pthread_mutex_t submit_lock;  /* keeps lists from interleaving, and guards kernel arguments */
    pthread_mutex_t program_lock; /* guards `programs` */
    pthread_mutex_t memory_lock;  /* guards `tables`, and the image of each memory */
    struct program *programs;
    struct table *tables;
};

struct ocl_memory {
    cl_mem buffer;
    cl_mem image; /* NULL until it is asked for */
    uint64_t bytes;
};

struct command {
    enum {
        LAUNCH,
        COPY,
        UPLOAD,
        DOWNLOAD,
    } kind;
    bool flush; /* call clFlush() after this command */
    union {
        struct ocl_launch launch;
        struct {
            cl_mem to, from;
            size_t to_offset, from_offset, bytes;
            void *data;
        };
    };
};

/* OpenCL 1.2 cannot record commands, so a list keeps its own and enqueues them at each submit. */
struct ocl_list {
    struct ocl *gpu;
    struct command *commands;
    size_t count, capacity;
    struct scratch *scratch;
    cl_event first, last; /* of the latest run; `first` is NULL if there is only one command */
};

/* describe.c */
enum qmat_status ocl_describe(const struct ocl_api *api, cl_device_id id, struct ocl_info *info);

/* instance.c */
enum qmat_status ocl_find(qmat_finder *finder, void **instance);
void ocl_release(void *instance);

/* device.c */
extern const struct qmat_setting *const ocl_settings[];
enum qmat_status ocl_open(void *instance, size_t number, qmat_device *device, void **handle);
void ocl_close(void *handle);

/* memory.c */
uint64_t ocl_max_allocation(void *handle);
enum qmat_status ocl_allocate(void *handle, uint64_t bytes, void **memory);
void ocl_free(void *handle, void *memory);
enum qmat_status ocl_write(void *handle, void *memory, uint64_t offset, const void *data,
                           uint64_t bytes);
enum qmat_status ocl_read(void *handle, void *memory, uint64_t offset, void *data, uint64_t bytes);
void ocl_free_tables(struct ocl *gpu);

/* program.c */
void ocl_free_programs(struct ocl *gpu);

/* scratch.c: frees what the list has not asked for since the last call. */
void ocl_trim_scratch(struct ocl_list *list);

/* list.c */
enum qmat_status ocl_list_create(void *handle, void **list);
void ocl_list_destroy(void *list);
enum qmat_status ocl_list_reset(void *list);
void ocl_list_barrier(void *list);
enum qmat_status ocl_list_cut(void *list);
enum qmat_status ocl_list_copy(void *list, void *to, uint64_t to_offset, void *from,
                               uint64_t from_offset, uint64_t bytes);
enum qmat_status ocl_list_upload(void *list, void *to, uint64_t offset, const void *data,
                                 uint64_t bytes);
enum qmat_status ocl_list_download(void *list, void *from, uint64_t offset, void *data,
                                   uint64_t bytes);

/* submit.c */
enum qmat_status ocl_list_submit(void *list);
enum qmat_status ocl_list_wait(void *list, uint64_t timeout_ns);
enum qmat_status ocl_list_elapsed(void *list, uint64_t *ns);
void ocl_release_events(struct ocl_list *list);

#endif
