# ggml's Vulkan back end, as a module for the llama.cpp of ./quickstart. ./build runs this.
cmake_minimum_required(VERSION 3.21)
project(vulkan_peer C CXX)

set(GGML_SOURCE "${PROJECT_SOURCE_DIR}/../../.toolchain/llama/ggml" CACHE PATH "ggml's source")
set(CMAKE_BUILD_TYPE Release)
foreach(option BUILD_SHARED_LIBS GGML_BACKEND_DL GGML_VULKAN)
    set(${option} ON CACHE BOOL "")
endforeach()
foreach(option GGML_CPU GGML_NATIVE GGML_CCACHE)
    set(${option} OFF CACHE BOOL "")
endforeach()
add_subdirectory("${GGML_SOURCE}" ggml)
