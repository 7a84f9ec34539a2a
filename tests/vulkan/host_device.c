/* A host that has its own VkDevice and VkBuffer. Runs the one test that it is given by name. */
#include "tests/support/fixture.h"

#include <qmat_vulkan.h>

#include <stdlib.h>
#include <string.h>

#define VK(call)                                  \
    do {                                          \
        if ((call) < VK_SUCCESS)                  \
            tap_bail_out("%s has failed", #call); \
    } while (0)
#define TYPE(name) VK_STRUCTURE_TYPE_##name

enum {
    M = 70,
    K = 512,
    N = 2,
    X_AT = 16, /* the least alignment that is allowed */
    Y_AT = X_AT + sizeof(float) * N * K,
    BYTES = Y_AT + sizeof(float) * N * M,
};

struct host {
    struct qmat_vk_host_device device;
    VkBuffer buffer;
    VkDeviceMemory memory;
    uint8_t *mapped;
    int locks, unlocks;
};

static void lock(void *host)
{
    ((struct host *) host)->locks++;
}

static void unlock(void *host)
{
    ((struct host *) host)->unlocks++;
}

static void create_device(struct host *host, const VkDeviceCreateInfo *info)
{
    struct qmat_vk_host_device *device = &host->device;
    *device = (struct qmat_vk_host_device){.size = sizeof *device,
                                           .create_info = info,
                                           .lock_queue = lock,
                                           .unlock_queue = unlock,
                                           .lock_data = host};
    const VkApplicationInfo application = {TYPE(APPLICATION_INFO),
                                           .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo instance = {TYPE(INSTANCE_CREATE_INFO),
                                           .pApplicationInfo = &application};
    VK(vkCreateInstance(&instance, NULL, &device->instance));
    VK(vkEnumeratePhysicalDevices(device->instance, &(uint32_t){1}, &device->physical));
    VK(vkCreateDevice(device->physical, info, NULL, &device->logical));
}

static uint32_t mappable_type(VkPhysicalDevice physical, uint32_t allowed)
{
    const VkMemoryPropertyFlags flags =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    for (uint32_t type = 0; type < memory.memoryTypeCount; type++)
        if (allowed >> type & 1 && (memory.memoryTypes[type].propertyFlags & flags) == flags)
            return type;
    tap_bail_out("the device has no memory that can be mapped");
}

static void create_buffer(struct host *host)
{
    VkDevice device = host->device.logical;
    const VkBufferCreateInfo buffer = {
        TYPE(BUFFER_CREATE_INFO), .size = BYTES,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VK(vkCreateBuffer(device, &buffer, NULL, &host->buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, host->buffer, &needs);
    const VkMemoryAllocateFlagsInfo flags = {TYPE(MEMORY_ALLOCATE_FLAGS_INFO),
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory = {
        TYPE(MEMORY_ALLOCATE_INFO), &flags, needs.size,
        mappable_type(host->device.physical, needs.memoryTypeBits)};
    VK(vkAllocateMemory(device, &memory, NULL, &host->memory));
    VK(vkBindBufferMemory(device, host->buffer, host->memory, 0));
    VK(vkMapMemory(device, host->memory, 0, BYTES, 0, (void **) &host->mapped));
}

static void destroy_host(const struct host *host)
{
    vkDestroyBuffer(host->device.logical, host->buffer, NULL);
    vkFreeMemory(host->device.logical, host->memory, NULL);
    vkDestroyDevice(host->device.logical, NULL);
    vkDestroyInstance(host->device.instance, NULL);
}

static enum qmat_status open_on(struct fixture *fixture, const struct qmat_vk_host_device *device)
{
    return qmat_device_open(fixture->context,
                            QMAT_PARAMS(qmat_device_params, .device = "vulkan", .native = device),
                            &fixture->device);
}

static enum qmat_status wrap(const struct fixture *fixture, const struct host *host,
                             uint64_t offset, uint64_t bytes, qmat_buffer **buffer)
{
    return qmat_buffer_wrap(
        fixture->device, QMAT_PARAMS(qmat_vk_host_buffer, .buffer = host->buffer, .offset = offset),
        bytes, buffer);
}

/* The host writes x and reads y through its own mapping, so qmat cannot have copied them. */
static bool multiplies_in_place(struct fixture *fixture, struct host *host)
{
    create_buffer(host);
    MUST(open_on(fixture, &host->device));
    const struct matrix matrix = matrix_create(fixture->device, QMAT_TYPE_Q6_K, M, K);
    struct problem problem = problem_mul_mat(&matrix.host, N, 1, 1, 1);
    qmat_buffer *buffer = NULL;
    qmat_list *list = NULL;
    MUST(wrap(fixture, host, X_AT, BYTES - X_AT, &buffer));
    MUST(qmat_list_create(fixture->device, &list));
    MUST(qmat_list_mul_mat(list, QMAT_PARAMS(qmat_mul_mat, .weights = matrix.weights,
                                             .x = TENSOR(buffer, 0, F32, K, N),
                                             .y = TENSOR(buffer, Y_AT - X_AT, F32, M, N))));
    memcpy(host->mapped + X_AT, problem.src[SRC_X].data, Y_AT - X_AT);
    MUST(qmat_list_submit(list));
    MUST(qmat_list_wait(list, QMAT_FOREVER));

    struct reference *reference = product_reference(&problem, REFERENCE_WHOLE);
    const double error = reference_compare(reference, (float *) (host->mapped + Y_AT)).error;
    reference_free(reference);
    problem_free(&problem);
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    matrix_free(&matrix);
    return error <= mul_mat_error_bound(QMAT_TYPE_Q6_K, QMAT_PRECISION_DEFAULT) &&
           host->locks > 0 && host->locks == host->unlocks;
}

static bool refused(enum qmat_status status, const char *words)
{
    return status != QMAT_OK && strstr(qmat_last_error(), words);
}

static bool refuses_mistakes(struct fixture *fixture, struct host *host)
{
    create_buffer(host);
    struct qmat_vk_host_device wrong = host->device;
    wrong.queue_index = 1;
    bool right = refused(open_on(fixture, &wrong), "without queue 1 of family 0");
    wrong.logical = VK_NULL_HANDLE;
    right &= refused(open_on(fixture, &wrong), "lacks instance, physical, logical");
    right &= refused(
        qmat_device_open(fixture->context,
                         QMAT_PARAMS(qmat_device_params, .device = "cpu", .native = &host->device),
                         &fixture->device),
        "takes no device from a host");

    qmat_buffer *buffer = NULL;
    MUST(open_on(fixture, &host->device));
    right &= refused(wrap(fixture, host, 4, 16, &buffer), "a multiple of 16");
    return right && refused(wrap(fixture, host, 0, UINT32_MAX, &buffer), "reach outside");
}

static bool names_missing_feature(struct fixture *fixture, struct host *host)
{
    return refused(open_on(fixture, &host->device), "storageBuffer16BitAccess");
}

int main(int argc, char **argv)
{
    const char *name = argc == 2 ? argv[1] : "";
    const bool lacking = strcmp(name, "lacking") == 0;

    /* No more than qmat needs, and in other structs than those in which it asks. */
    VkPhysicalDevice16BitStorageFeatures shorts = {TYPE(PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES),
                                                   .storageBuffer16BitAccess = !lacking};
    const VkPhysicalDeviceBufferDeviceAddressFeatures addresses = {
        TYPE(PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES), &shorts,
        .bufferDeviceAddress = VK_TRUE};
    const VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), &addresses,
                                     .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
                                     .pEnabledFeatures =
                                         &(VkPhysicalDeviceFeatures){.shaderInt64 = VK_TRUE}};

    struct host host = {0};
    create_device(&host, &info);
    struct fixture *fixture = fixture_create(NULL, NULL);
    if (lacking)
        tap_ok(names_missing_feature(fixture, &host), "%s", name);
    else if (strcmp(name, "mistakes") == 0)
        tap_ok(refuses_mistakes(fixture, &host), "%s", name);
    else
        tap_ok(multiplies_in_place(fixture, &host), "in-place");
    fixture_free(fixture);
    destroy_host(&host);
    return tap_done();
}
