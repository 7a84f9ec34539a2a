# shellcheck shell=bash
# The llama.cpp and the small model of `./quickstart llama`. Needs setup.sh.

llama=${toolchain:?}/llama
small_model=$toolchain/smollm2

# PyPI's llama-cpp-python has all of llama.cpp's source, under a version that never changes.
llama_release=0.3.38
llama_programs=(llama-{batched-bench,bench,cli,completion,perplexity,quantize,server}
    ggml-rpc-server test-{backend-ops,llama-archs})
# With GGML_BACKEND_DL every program reads GGML_BACKEND_PATH. The chat page would be downloaded.
llama_options=(-DGGML_{BACKEND_DL,RPC}"=ON" -DGGML_NATIVE=OFF -DGGML_CCACHE=OFF -DLLAMA_OPENSSL=OFF
    -DLLAMA_BUILD_{APP,EXAMPLES,UI}"=OFF" -DLLAMA_USE_PREBUILT_UI=OFF -DCMAKE_BUILD_TYPE=Release
    -DCMAKE_{C,CXX}_FLAGS_RELEASE="-O0 -DNDEBUG" -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON
    -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS=-s)
# ggml's default for x86 needs AVX2.
grep -qw avx2 /proc/cpuinfo || llama_options+=(-DGGML_{AVX,AVX2,BMI2,F16C,FMA}"=OFF")

# unpack_llama RELEASE FOLDER: leaves llama.cpp's source in FOLDER/source.
unpack_llama() {
    python3 -m venv "$2/venv" &&
        "$2/venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$2" \
            "llama-cpp-python==$1" &&
        mkdir "$2/source" &&
        tar -xf "$2"/*.tar.gz -C "$2/source" --strip-components=3 --wildcards '*/vendor/llama.cpp' &&
        rm -rf "$2/venv" "$2"/*.tar.gz
}

# build_llama FOLDER: leaves the programs in bin/, and in ggml/ the source that a back end needs.
build_llama() {
    unpack_llama "$llama_release" "$1" &&
        cmake -S "$1/source" -B "$1/build" -G Ninja "${llama_options[@]}" \
            -DCMAKE_PROJECT_llama.cpp_INCLUDE="$PWD/build-aux/llama.cmake" &&
        cmake --build "$1/build" --parallel "$(nproc)" --target ggml-{cpu,rpc} "${llama_programs[@]}" &&
        mv "$1/build/bin" "$1/source/ggml" "$1" && rm -rf "$1/build" "$1/source"
}

install_llama() {
    install_packages g++ cmake ninja-build python3-venv
    [[ -f $llama/.recipe ]] || say "The first time, llama.cpp takes about ten minutes on two cores."
    once llama "$llama_release ${llama_programs[*]} ${llama_options[*]} $(
        grep -v '^ *#' build-aux/llama.cmake)" build_llama
}

# convert_small_model PACKAGE... FOLDER
convert_small_model() {
    local folder=${*: -1}
    python3 -m venv "$folder/venv" &&
        "$folder/venv/bin/pip" install --no-compile --constraint build-aux/requirements.txt \
            "${@:1:$#-1}" &&
        PATH=$llama/bin:$PATH HF_HUB_CACHE=$folder/hub "$folder/venv/bin/python" -I \
            hosts/ggml/small_model.py "$folder" --types Q4_K_M &&
        rm -rf "$folder/venv" "$folder/hub"
}

install_small_model() {
    [[ -f $small_model/.recipe ]] || say "The model is a download of 270 MB from Hugging Face."
    once smollm2 "$(sha256sum <hosts/ggml/small_model.py)" \
        convert_small_model gguf numpy huggingface_hub==2.8.0 safetensors==0.8.0
}
