/* Waits for commands. A thread that blocks for milliseconds wakes late, on a core whose caches are
 * cold, while the GPU idles: on an H100's host the next submission then takes 24 to 93 us, against
 * 5 to 8. Polling with short sleeps keeps the core warm for about 8% of its time. */
#include "runtime.h"

#include "core/common/clock.h"

#define WAIT_ATTEMPTS 8

/* Sleeping between polls would add much to a run this short, and drivers end such a short blocking
 * wait promptly. */
#define FIRST_WAIT_NS 200000
#define POLL_INTERVAL_NS 20000
/* Linux adds 50 us to each sleep. Tokens take nearly the same time, so a wait does without sleeps
 * for this long before and after the time at which the last one ended. */
#define SPIN_NS 150000

static VkResult sleep_on(const qmat_vk *vk, VkFence fence, uint64_t timeout_ns)
{
    return vkWaitForFences(vk->info.logical, 1, &fence, VK_TRUE, timeout_ns);
}

static VkResult poll_then_sleep(qmat_vk *vk, VkFence fence, uint64_t timeout_ns)
{
    const uint64_t start = now_ns();
    const uint64_t poll_ns = MIN(vk->poll_ns, timeout_ns);
    VkResult result = sleep_on(vk, fence, MIN(poll_ns, FIRST_WAIT_NS));
    const uint64_t expected = vk->latest_wait_ns;
    for (uint64_t waited; result == VK_TIMEOUT && (waited = now_ns() - start) < poll_ns;) {
        if (waited + SPIN_NS < expected || waited > expected + SPIN_NS)
            nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
        result = sleep_on(vk, fence, 0);
        if (result == VK_SUCCESS)
            vk->latest_wait_ns = now_ns() - start;
    }
    if (result != VK_TIMEOUT)
        return result;
    return sleep_on(vk, fence, timeout_ns == QMAT_FOREVER ? timeout_ns : timeout_ns - poll_ns);
}

/* A wait can fail while the work goes on. The caller would free memory under it, so we try again.
 */
enum qmat_status vk_commands_wait(qmat_vk *vk, struct commands *commands, uint64_t timeout_ns)
{
    if (!commands->running)
        return QMAT_OK;
    VkResult result = VK_ERROR_UNKNOWN;
    for (int i = 0; i < WAIT_ATTEMPTS && result < VK_SUCCESS && result != VK_ERROR_DEVICE_LOST; i++)
        result = vk->poll_ns ? poll_then_sleep(vk, commands->fence, timeout_ns)
                             : sleep_on(vk, commands->fence, timeout_ns);
    commands->running = result != VK_SUCCESS;
    return vk_status("vkWaitForFences", result);
}
