# The C examples, against an installed qmat: cmake -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.13)
project(qmat-examples C)

find_package(qmat 0.1 REQUIRED COMPONENTS gguf)

add_executable(host host.c)
target_link_libraries(host qmat::qmat)

add_executable(engine engine.c)
target_link_libraries(engine qmat::gguf m)
