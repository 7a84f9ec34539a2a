EXTRA_DIST += MANIFEST.in pyproject.toml setup.py python/qmat/__init__.py python/qmat/_device.py \
	python/qmat/_gguf.py python/qmat/_library.py python/qmat/_lists.py python/qmat/_tensors.py \
	python/qmat/py.typed tests/python/test_package.py

# For setup.py: the libraries and the plugins, with no command, headers or back end for llama.cpp.
.PHONY: install-libraries
install-libraries: $(SPIRV) $(OPENCL_BYTES)
	$(MAKE) $(AM_MAKEFLAGS) install-libLTLIBRARIES
	$(MAKE) $(AM_MAKEFLAGS) install-pluginLTLIBRARIES
