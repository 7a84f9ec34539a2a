#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh BUILD-FOLDER SECONDS [gguf|npy|tuning]...
# Fuzzes each reader for that long, under AddressSanitizer and UndefinedBehaviorSanitizer. Needs
# clang with libFuzzer, and Python with gguf. The corpus and any failing input stay in
# BUILD-FOLDER/tests/cache/fuzz.
set -euo pipefail
source_dir=$(readlink -f "$(dirname "$0")/../..")
build=$(readlink -f "${1:?name the build folder}")
seconds=${2:?give the seconds for each reader}
readers=("${@:3}")
((${#readers[@]})) || readers=(gguf npy tuning)

mkdir -p "$build/tests/cache/fuzz"
cd "$build/tests/cache/fuzz"
PYTHONPATH=$source_dir/tests/cli python3 -B "$source_dir/tests/fuzz/seeds.py"
mkdir -p tuning
cp "$source_dir/tests/tuning/seed.txt" tuning

compile() {
    clang -std=c11 -D_GNU_SOURCE -O1 -g -fsanitize=fuzzer,address,undefined \
        -fno-sanitize-recover=all -I"$source_dir"/{core,reader}/include -iquote "$source_dir" "$@"
}

compile -c "$source_dir"/{reader/*,tools/{files/file,cli/text,harness/util}}.c
for reader in "${readers[@]}"; do
    inputs=("$source_dir/tests/fuzz/$reader.c" ./*.o)
    [[ $reader != npy ]] || inputs+=("$source_dir/tools/files/npy.c")
    [[ $reader != tuning ]] || inputs=("$source_dir"/{tests/tuning/fuzz.c,core/tuning/{shape,text}.c})
    compile -o "fuzz-$reader" "${inputs[@]}" \
        -L"$build/core/.libs" -Wl,-rpath,"$build/core/.libs" -lqmat -lm
    "./fuzz-$reader" -max_total_time="$seconds" -malloc_limit_mb=64 -timeout=10 -verbosity=0 \
        -print_final_stats=1 "$reader" 2>&1 | sed '/Uses: [0-9]*$/d; /ecommended dictionary/d'
done
