# ggml's CUDA back end, as a module for the llama.cpp of ./quickstart. ./build runs this.
cmake_minimum_required(VERSION 3.21)
project(cuda_peer C CXX)

set(GGML_SOURCE "${PROJECT_SOURCE_DIR}/../../.toolchain/llama/ggml" CACHE PATH "ggml's source")
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CUDA_ARCHITECTURES 90-real CACHE STRING "the H100's")
# All of ggml's template instances take over two hours of one core. These serve the models of
# hosts/ggml/shapes.py. A model that needs another one crashes, and is never merely slower.
set(INSTANCES
    "mmq-instance-(q[46]_k|q[48]_0|iq4_xs|mxfp4)|fattn-vec-instance-f16-f16|fattn-mma.*ncols2_[248]|mmf-"
    CACHE STRING "a pattern for the template instances to build; . is all")

# llama.cpp's own project turns CUDA graphs on.
foreach(option BUILD_SHARED_LIBS GGML_BACKEND_DL GGML_CUDA GGML_CUDA_GRAPHS)
    set(${option} ON CACHE BOOL "")
endforeach()
foreach(option GGML_CPU GGML_CUDA_NCCL GGML_NATIVE GGML_CCACHE)
    set(${option} OFF CACHE BOOL "")
endforeach()
add_subdirectory("${GGML_SOURCE}" ggml)

get_target_property(sources ggml-cuda SOURCES)
set(instances ${sources})
list(FILTER sources EXCLUDE REGEX template-instances)
list(FILTER instances INCLUDE REGEX "template-instances/(${INSTANCES})")
set_target_properties(ggml-cuda PROPERTIES SOURCES "${sources};${instances}")
