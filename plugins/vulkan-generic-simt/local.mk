if PLUGIN_VULKAN_GENERIC_SIMT
plugin_LTLIBRARIES += plugins/vulkan-generic-simt/vulkan-generic-simt.la
plugins_vulkan_generic_simt_vulkan_generic_simt_la_SOURCES = \
	plugins/vulkan-generic-simt/plugin.c plugins/vulkan-generic-simt/table.c \
	plugins/vulkan-generic-simt/table.h
plugins_vulkan_generic_simt_vulkan_generic_simt_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
plugins_vulkan_generic_simt_vulkan_generic_simt_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_vulkan_generic_simt_vulkan_generic_simt_la_LIBADD = $(KERNEL_LIBS)
endif
