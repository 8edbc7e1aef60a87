# shellcheck shell=bash
# Sourced by the commands that run a seeded test at length.

# long_test TEST COUNT FIRST_SEED [CARGO_ARGS...]
# The build is optimized, but keeps overflow checks, the IR's verifier and the register allocator's checker.
long_test() {
    SEEDS=$2 FIRST_SEED=$3 cargo test --quiet --release --lib \
        --config profile.release.package.wavelift.debug-assertions=true \
        --config profile.release.package.wavelift.overflow-checks=true \
        --config profile.release.package.wavelift.codegen-units=16 \
        "${@:4}" -- --exact --nocapture "$1"
}
