if PLUGIN_VULKAN_INTEL
plugin_LTLIBRARIES += plugins/vulkan-intel/vulkan-intel.la
plugins_vulkan_intel_vulkan_intel_la_SOURCES = \
	plugins/vulkan-intel/plugin.c plugins/vulkan-intel/table.c plugins/vulkan-intel/table.h
plugins_vulkan_intel_vulkan_intel_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
plugins_vulkan_intel_vulkan_intel_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_vulkan_intel_vulkan_intel_la_LIBADD = shaders/libcoopmat.la $(KERNEL_LIBS)
endif
