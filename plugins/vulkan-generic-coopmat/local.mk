if PLUGIN_VULKAN_GENERIC_COOPMAT
plugin_LTLIBRARIES += plugins/vulkan-generic-coopmat/vulkan-generic-coopmat.la
plugins_vulkan_generic_coopmat_vulkan_generic_coopmat_la_SOURCES = \
	plugins/vulkan-generic-coopmat/plans.c plugins/vulkan-generic-coopmat/plans.h \
	plugins/vulkan-generic-coopmat/plugin.c \
	plugins/vulkan-generic-simt/table.c $(MEASURED_PLANS)
plugins_vulkan_generic_coopmat_vulkan_generic_coopmat_la_CPPFLAGS = $(KERNEL_CPPFLAGS)
plugins_vulkan_generic_coopmat_vulkan_generic_coopmat_la_LDFLAGS = $(PLUGIN_LDFLAGS)
plugins_vulkan_generic_coopmat_vulkan_generic_coopmat_la_LIBADD = shaders/libcoopmat.la $(KERNEL_LIBS)
endif
