# vulkan-generic-coopmat has these too.
MEASURED_PLANS = plugins/vulkan-nvidia-coopmat2/plans.c plugins/vulkan-nvidia-coopmat2/plans.h \
	plugins/vulkan-nvidia-coopmat2/costs.c plugins/vulkan-nvidia-coopmat2/costs.h \
	plugins/vulkan-nvidia-coopmat2/expert_plans.c plugins/vulkan-nvidia-coopmat2/fitted.c

if PLUGIN_VULKAN_NVIDIA_COOPMAT2
plugin_LTLIBRARIES += plugins/vulkan-nvidia-coopmat2/vulkan-nvidia-coopmat2.la
plugins_vulkan_nvidia_coopmat2_vulkan_nvidia_coopmat2_la_SOURCES = \
	$(MEASURED_PLANS) plugins/vulkan-nvidia-coopmat2/plugin.c
plugins_vulkan_nvidia_coopmat2_vulkan_nvidia_coopmat2_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
plugins_vulkan_nvidia_coopmat2_vulkan_nvidia_coopmat2_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_vulkan_nvidia_coopmat2_vulkan_nvidia_coopmat2_la_LIBADD = \
	shaders/libcoopmat.la $(KERNEL_LIBS)
endif
