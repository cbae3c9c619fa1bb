# Has cargo build for aarch64 Linux, and installs what that needs. Sourced after scripts/packages.sh.

install_missing gcc-aarch64-linux-gnu libc6-dev-arm64-cross
export CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
[[ -d $("${RUSTC:-rustc}" --print target-libdir --target "$CARGO_BUILD_TARGET") ]] ||
  rustup target add "$CARGO_BUILD_TARGET"
# Where clang finds Linux's headers for the tests' programs.
export C_INCLUDE_PATH=/usr/aarch64-linux-gnu/include
