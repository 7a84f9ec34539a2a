# Included in llama.cpp's project by llama.sh, to spend the compiler's time where it pays: on ggml,
# and on what runs for each token. The server, the parsers and the code that builds each model's
# graph are most of the source, and stay at -O0.
function(optimise_hot_code)
    foreach(target ggml ggml-base ggml-cpu)
        target_compile_options(${target} PRIVATE -O3)
    endforeach()
    file(GLOB hot src/*.cpp common/sampling.cpp tools/perplexity/*.cpp)
    set_property(SOURCE ${hot} DIRECTORY src common tools/perplexity APPEND PROPERTY COMPILE_OPTIONS -O2)
    # These spend their time on random numbers and comparisons.
    foreach(target test-backend-ops test-llama-archs)
        target_compile_options(${target} PRIVATE -O1)
    endforeach()
endfunction()

cmake_language(DEFER CALL optimise_hot_code)
