/* Every OpenCL call that can fail does. The program stands between opencl-adreno and the loader. */
#include "tests/faults/interpose.h"
#include "tests/faults/session.h"
#include "tests/support/fixture.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdatomic.h>
#include <string.h>

/* Frames that reach the line in qmat which called the driver. */
#define CALLER_ONLY 4

static atomic_long live_objects;
static atomic_bool device_lost;
static cl_command_queue latest_queue;
static cl_context latest_context;
static const char *forced_options;
static bool refuses_binaries;
static atomic_uint compilations;

/* The plugin is handed the whole program to look its functions up in, with those below first. */
INTERPOSED void *dlopen(const char *file, int mode)
{
    if (!file || strcmp(file, "libOpenCL.so.1") != 0)
        return REAL(dlopen)(file, mode);
    return REAL(dlopen)(file, mode | RTLD_GLOBAL) ? REAL(dlopen)(NULL, mode) : NULL;
}

static size_t loose_objects(void)
{
    device_lost = false;
    return atomic_exchange(&live_objects, 0) != 0;
}

__attribute__((noinline)) static cl_int fault_in(const char *function)
{
    static const cl_int shortages[] = {CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES,
                                       CL_MEM_OBJECT_ALLOCATION_FAILURE};
    if (site_fails(DRIVER_MEMORY, function))
        return shortages[sites_failed() % COUNT_OF(shortages)];
    return site_fails(DRIVER_ERROR, function) ? CL_INVALID_VALUE : CL_SUCCESS;
}

/* For the calls that report a lost device, as all of them do from then on. */
static cl_int fault_or_loss_in(const char *function, cl_int loss)
{
    if (!device_lost && site_fails(DEVICE_LOSS, function))
        device_lost = true;
    return device_lost ? loss : fault_in(function);
}

/* The macros' arguments are types and lists. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */

#define FALLIBLE(function, parameters, arguments)        \
    INTERPOSED cl_int function parameters                \
    {                                                    \
        const cl_int fault = fault_in(#function);        \
        return fault ? fault : REAL(function) arguments; \
    }

#define QUERY(function, Object, Name)                                                      \
    FALLIBLE(function, (Object object, Name name, size_t room, void *place, size_t *used), \
             (object, name, room, place, used))

#define WAITS cl_uint wait_count, const cl_event *waits, cl_event *event
#define ENQUEUER(function, parameters, ...)                                         \
    INTERPOSED cl_int function parameters                                           \
    {                                                                               \
        cl_int code = fault_or_loss_in(#function, CL_INVALID_COMMAND_QUEUE);        \
        code = code ? code : REAL(function)(__VA_ARGS__, wait_count, waits, event); \
        live_objects += code == CL_SUCCESS && event;                                \
        return code;                                                                \
    }

/* `then` may look at the arguments and at what was `made`. */
#define CREATOR(Object, function, then, parameters, ...)                \
    INTERPOSED Object function parameters                               \
    {                                                                   \
        *code = fault_in(#function);                                    \
        Object made = *code ? NULL : REAL(function)(__VA_ARGS__, code); \
        live_objects += made != NULL;                                   \
        then;                                                           \
        return made;                                                    \
    }

#define RELEASER(function, Object)            \
    INTERPOSED cl_int function(Object object) \
    {                                         \
        live_objects--;                       \
        return REAL(function)(object);        \
    }

/* clang-format off */
QUERY(clGetDeviceInfo, cl_device_id, cl_device_info)
QUERY(clGetEventInfo, cl_event, cl_event_info)
QUERY(clGetEventProfilingInfo, cl_event, cl_profiling_info)
QUERY(clGetProgramInfo, cl_program, cl_program_info)
FALLIBLE(clGetKernelWorkGroupInfo, (cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info name,
                                    size_t room, void *place, size_t *used),
         (kernel, id, name, room, place, used))
FALLIBLE(clGetPlatformIDs, (cl_uint room, cl_platform_id *ids, cl_uint *count), (room, ids, count))
FALLIBLE(clGetDeviceIDs, (cl_platform_id platform, cl_device_type type, cl_uint room,
                          cl_device_id *ids, cl_uint *count), (platform, type, room, ids, count))
FALLIBLE(clSetKernelArg, (cl_kernel kernel, cl_uint index, size_t bytes, const void *value),
         (kernel, index, bytes, value))

ENQUEUER(clEnqueueCopyBuffer, (cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                               size_t to_offset, size_t bytes, WAITS),
         queue, from, to, from_offset, to_offset, bytes)
ENQUEUER(clEnqueueReadBuffer, (cl_command_queue queue, cl_mem from, cl_bool blocks, size_t offset,
                               size_t bytes, void *data, WAITS),
         queue, from, blocks, offset, bytes, data)
ENQUEUER(clEnqueueWriteBuffer, (cl_command_queue queue, cl_mem to, cl_bool blocks, size_t offset,
                                size_t bytes, const void *data, WAITS),
         queue, to, blocks, offset, bytes, data)
ENQUEUER(clEnqueueNDRangeKernel, (cl_command_queue queue, cl_kernel kernel, cl_uint dims,
                                  const size_t *start, const size_t *all, const size_t *group, WAITS),
         queue, kernel, dims, start, all, group)

CREATOR(cl_context, clCreateContext, latest_context = made,
        (const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
         void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *code),
        properties, count, ids, notify, data)
CREATOR(cl_command_queue, clCreateCommandQueue, latest_queue = made,
        (cl_context context, cl_device_id id, cl_command_queue_properties flags, cl_int *code),
        context, id, flags)
CREATOR(cl_mem, clCreateBuffer, ,
        (cl_context context, cl_mem_flags flags, size_t bytes, void *data, cl_int *code),
        context, flags, bytes, data)
CREATOR(cl_mem, clCreateImage, ,
        (cl_context context, cl_mem_flags flags, const cl_image_format *format,
         const cl_image_desc *shape, void *data, cl_int *code), context, flags, format, shape, data)
CREATOR(cl_kernel, clCreateKernel, , (cl_program program, const char *name, cl_int *code),
        program, name)
CREATOR(cl_program, clCreateProgramWithSource, compilations++,
        (cl_context context, cl_uint count, const char **texts, const size_t *lengths, cl_int *code),
        context, count, texts, lengths)
CREATOR(cl_program, clCreateProgramWithBinary, *code = refuses_binaries ? CL_INVALID_BINARY : *code,
        (cl_context context, cl_uint count, const cl_device_id *ids, const size_t *lengths,
         const unsigned char **binaries, cl_int *codes, cl_int *code),
        context, count, ids, lengths, binaries, codes)

RELEASER(clReleaseCommandQueue, cl_command_queue)
RELEASER(clReleaseContext, cl_context)
RELEASER(clReleaseEvent, cl_event)
RELEASER(clReleaseKernel, cl_kernel)
RELEASER(clReleaseMemObject, cl_mem)
RELEASER(clReleaseProgram, cl_program)
/* clang-format on */

/* NOLINTEND(bugprone-macro-parentheses) */

INTERPOSED cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *ids,
                                 const char *options, void (*notify)(cl_program, void *),
                                 void *data)
{
    const cl_int fault = fault_in(__func__);
    options = forced_options ? forced_options : options;
    return fault ? fault : REAL(clBuildProgram)(program, count, ids, options, notify, data);
}

INTERPOSED cl_int clFlush(cl_command_queue queue)
{
    const cl_int fault = fault_or_loss_in(__func__, CL_DEVICE_NOT_AVAILABLE);
    return fault ? fault : REAL(clFlush)(queue);
}

INTERPOSED cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    const cl_int fault = fault_or_loss_in(__func__, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    return fault ? fault : REAL(clWaitForEvents)(count, events);
}

static struct fixture *open_fixture(const char *cache_dir)
{
    struct fixture *fixture = fixture_create(NULL, cache_dir);
    MUST(qmat_device_open(fixture->context,
                          QMAT_PARAMS(qmat_device_params, .plugin = "opencl-adreno",
                                      .settings = "core.known_answers=0"),
                          &fixture->device));
    return fixture;
}

/* The queue is held up by an event that only this test ends. */
static void test_timeouts(void)
{
    struct fixture *fixture = open_fixture(NULL);
    qmat_buffer *buffer = new_buffer(fixture->device, "abc", 4);
    char text[4] = "";
    qmat_list *list;
    MUST(qmat_list_create(fixture->device, &list));
    MUST(qmat_list_read(list, buffer, 0, text, sizeof text));
    cl_event gate = REAL(clCreateUserEvent)(latest_context, NULL);
    REAL(clEnqueueBarrierWithWaitList)(latest_queue, 1, &gate, NULL);
    MUST(qmat_list_submit(list));

    tap_fails(qmat_list_wait(list, 0), QMAT_TIMEOUT, "still working", "a wait of no time ends");
    const double start = seconds_now();
    tap_fails(qmat_list_wait(list, 20000000), QMAT_TIMEOUT, "still working",
              "so does a longer one");
    tap_ok(seconds_now() - start >= 0.02, "but not before its time");
    REAL(clSetUserEventStatus)(gate, CL_COMPLETE);
    MUST(qmat_list_wait(list, QMAT_FOREVER - 1));
    tap_ok(strcmp(text, "abc") == 0, "the list ends when the device is free");

    REAL(clReleaseEvent)(gate);
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    fixture_free(fixture);
}

/* The programs that a new device compiles for one right product, or -1. */
static int compilations_with(const char *cache_dir)
{
    struct fixture *fixture = open_fixture(cache_dir);
    const struct matrix matrix = matrix_create(fixture->device, QMAT_TYPE_IQ4_NL, 40, 512);
    compilations = 0;
    const bool right = matrix_multiplies(&matrix, 1) && matrix_multiplies(&matrix, 2);
    matrix_free(&matrix);
    fixture_free(fixture);
    return right ? (int) compilations : -1;
}

static void test_programs(void)
{
    const char *cache_dir = new_folder();
    tap_ok(compilations_with(cache_dir) == 1, "a device compiles a program once");
    tap_ok(compilations_with(cache_dir) == 0, "the next one loads its binary");
    refuses_binaries = true;
    tap_ok(compilations_with(cache_dir) == 1, "a binary that the driver refuses is replaced");
    refuses_binaries = false;

    struct fixture *fixture = open_fixture(NULL);
    const struct matrix matrix = matrix_create(fixture->device, QMAT_TYPE_F32, 1, 1);
    forced_options = "";
    tap_fails(qmat_multiply(matrix.weights, &(float){1}, 1, 0, &(float){0}), QMAT_FAILED,
              "undeclared identifier", "a compiler's complaint reaches the host");
    forced_options = NULL;
    matrix_free(&matrix);
    fixture_free(fixture);
}

int main(void)
{
    const struct target target = {
        .plugin = "opencl-adreno",
        .settings = "core.known_answers=0,opencl.max_allocation=1048576,adreno.use_image=1,"
                    "adreno.image.weight_image=1",
        .loose_objects = loose_objects,
    };
    test_timeouts();
    test_programs();
    session_test_sound(&target, "a session without faults");
    session_test_faults(&target, HOST_MEMORY, WHOLE_STACK, QMAT_NO_MEMORY, "host memory runs out");
    session_test_faults(&target, DRIVER_MEMORY, WHOLE_STACK, QMAT_NO_MEMORY,
                        "the driver runs out of memory");
    session_test_faults(&target, DRIVER_ERROR, CALLER_ONLY, QMAT_FAILED, "the driver fails");
    session_test_faults(&target, DEVICE_LOSS, CALLER_ONLY + 1, QMAT_DEVICE_LOST,
                        "the device is lost");
    return tap_done();
}
