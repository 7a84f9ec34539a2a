/* How the Vulkan runtime waits. The program stands before the loader, and holds the work back by
 * letting waits time out. Runs the one test that it is given by name. */
#include "tests/faults/interpose.h"
#include "tests/support/fixture.h"

#include <limits.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define LONG_POLL "vulkan.poll_us=10000000"
#define SHORT_POLL "vulkan.poll_us=1000"

static VkPhysicalDeviceType device_type = VK_PHYSICAL_DEVICE_TYPE_CPU;

/* This many waits with a limit time out. The next one ends with the work, or with `fault`. */
static unsigned held_back;
static VkResult fault;

static struct {
    unsigned polls, limited, endless;
    uint64_t allowed_ns; /* all limits together */
} seen;

INTERPOSED void vkGetPhysicalDeviceProperties(VkPhysicalDevice physical,
                                              VkPhysicalDeviceProperties *properties)
{
    REAL(vkGetPhysicalDeviceProperties)(physical, properties);
    properties->deviceType = device_type;
}

INTERPOSED VkResult vkWaitForFences(VkDevice device, uint32_t count, const VkFence *fences,
                                    VkBool32 all, uint64_t timeout)
{
    const bool endless = timeout == UINT64_MAX;
    seen.polls += timeout == 0;
    seen.limited += timeout > 0 && !endless;
    seen.endless += endless;
    seen.allowed_ns += endless ? 0 : timeout;
    if (!endless && held_back > 0) {
        held_back--;
        return VK_TIMEOUT;
    }
    const VkResult result = REAL(vkWaitForFences)(device, count, fences, all, UINT64_MAX);
    const VkResult instead = fault;
    fault = VK_SUCCESS;
    return instead ? instead : result;
}

/* Submits a list that reads a word back, and waits once. A wait that succeeds must deliver it. */
static enum qmat_status wait_once(const char *settings, unsigned timeouts, VkResult then,
                                  uint64_t timeout_ns)
{
    struct fixture *fixture = fixture_vulkan(settings);
    const uint32_t written = 0x600df00d;
    uint32_t read = 0;
    qmat_buffer *buffer = new_buffer(fixture->device, &written, sizeof written);
    qmat_list *list = NULL;
    MUST(qmat_list_create(fixture->device, &list));
    MUST(qmat_list_read(list, buffer, 0, &read, sizeof read));
    MUST(qmat_list_submit(list));

    memset(&seen, 0, sizeof seen);
    held_back = timeouts;
    fault = then;
    const enum qmat_status status = qmat_list_wait(list, timeout_ns);
    const __typeof__(seen) of_this_wait = seen;
    if ((status == QMAT_OK) != (read == written))
        tap_bail_out("the wait gave status %d, and the word %x", status, read);

    held_back = 0;
    qmat_list_destroy(list);
    qmat_buffer_destroy(buffer);
    fixture_free(fixture);
    seen = of_this_wait;
    return status;
}

static bool polls_on(VkPhysicalDeviceType type, const char *settings)
{
    device_type = type;
    MUST(wait_once(settings, 0, VK_SUCCESS, QMAT_FOREVER));
    return seen.limited > 0;
}

static bool test_defaults(void)
{
    return !polls_on(VK_PHYSICAL_DEVICE_TYPE_CPU, NULL) &&
           !polls_on(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, NULL) &&
           polls_on(VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, NULL) &&
           !polls_on(VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "vulkan.poll_us=0");
}

static bool test_ends(void)
{
    MUST(wait_once(LONG_POLL, 3, VK_SUCCESS, QMAT_FOREVER));
    const bool with_the_work = seen.polls == 3 && seen.endless == 0;
    MUST(wait_once(SHORT_POLL, UINT_MAX, VK_SUCCESS, QMAT_FOREVER));
    return with_the_work && seen.endless == 1;
}

static bool times_out(const char *settings, uint64_t timeout_ns)
{
    return wait_once(settings, UINT_MAX, VK_SUCCESS, timeout_ns) == QMAT_TIMEOUT &&
           seen.endless == 0 && seen.allowed_ns <= timeout_ns;
}

static bool test_timeouts(void)
{
    return times_out(LONG_POLL, 0) && times_out(LONG_POLL, 500000) &&
           times_out(SHORT_POLL, 5000000) && seen.allowed_ns >= 4000000;
}

static bool test_faults(void)
{
    return wait_once(LONG_POLL, 2, VK_ERROR_OUT_OF_HOST_MEMORY, QMAT_FOREVER) == QMAT_OK &&
           wait_once(LONG_POLL, 2, VK_ERROR_DEVICE_LOST, QMAT_FOREVER) == QMAT_DEVICE_LOST;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        bool (*run)(void);
    } tests[] = {{"defaults", test_defaults},
                 {"ends", test_ends},
                 {"timeouts", test_timeouts},
                 {"faults", test_faults}};
    /* A call of its own keeps the loader among the program's libraries. */
    vkEnumerateInstanceVersion(&(uint32_t){0});
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (argc == 2 && strcmp(argv[1], tests[i].name) == 0)
            tap_ok(tests[i].run(), "%s", tests[i].name);
    return tap_done();
}
