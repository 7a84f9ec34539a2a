include bench/opencl/local.mk
