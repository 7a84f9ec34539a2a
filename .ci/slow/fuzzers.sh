# shellcheck shell=bash disable=SC2034 # stages.sh reads `inputs`
# The file readers under libFuzzer.
inputs=(core reader tools/{cli,files,harness} tests/{cli,fuzz,tuning})

stage() {
    check "fuzzing the readers" tests/fuzz/run.sh build 1
}
