/* The OpenCL library, opened at run time. No call here is newer than OpenCL 1.2. */
#ifndef QMAT_OPENCL_API_H
#define QMAT_OPENCL_API_H

#include "core/common/status.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define OCL_FUNCTIONS(EACH)         \
    EACH(clBuildProgram)            \
    EACH(clCreateBuffer)            \
    EACH(clCreateCommandQueue)      \
    EACH(clCreateContext)           \
    EACH(clCreateImage)             \
    EACH(clCreateKernel)            \
    EACH(clCreateProgramWithBinary) \
    EACH(clCreateProgramWithSource) \
    EACH(clEnqueueCopyBuffer)       \
    EACH(clEnqueueNDRangeKernel)    \
    EACH(clEnqueueReadBuffer)       \
    EACH(clEnqueueWriteBuffer)      \
    EACH(clFinish)                  \
    EACH(clFlush)                   \
    EACH(clGetDeviceIDs)            \
    EACH(clGetDeviceInfo)           \
    EACH(clGetEventInfo)            \
    EACH(clGetEventProfilingInfo)   \
    EACH(clGetKernelWorkGroupInfo)  \
    EACH(clGetPlatformIDs)          \
    EACH(clGetProgramBuildInfo)     \
    EACH(clGetProgramInfo)          \
    EACH(clReleaseCommandQueue)     \
    EACH(clReleaseContext)          \
    EACH(clReleaseEvent)            \
    EACH(clReleaseKernel)           \
    EACH(clReleaseMemObject)        \
    EACH(clReleaseProgram)          \
    EACH(clSetKernelArg)            \
    EACH(clWaitForEvents)

#define OCL_POINTER(name) __typeof__(name) *(name);
struct ocl_api {
    OCL_FUNCTIONS(OCL_POINTER)
};

enum qmat_status ocl_load(struct ocl_api *api);

/* Translates a function's error code into a status and a message. */
enum qmat_status ocl_status(const char *function, cl_int code);

#define OCL_CALL(api, function, ...) ocl_status(#function, (api)->function(__VA_ARGS__))

/* For the functions that return an object, and their code through the last argument. */
#define OCL_TRY_CREATE(object, api, function, ...)       \
    do {                                                 \
        cl_int code_;                                    \
        (object) = (api)->function(__VA_ARGS__, &code_); \
        TRY(ocl_status(#function, code_));               \
    } while (0)

#endif
