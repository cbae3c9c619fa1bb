# The Debian packages that tests and benchmarks use. Sourced by scripts/test, .ci/run and bench/peers.

test_packages=(
  bpftool clang-19 ethtool iproute2 iputils-ping libbpf-dev libbpf1 libc6-dev llvm-19 lz4 nftables python3 strace
  tcpdump valgrind xz-utils zstd
)
corpus_packages=(bpftool clang-19 libbpf-dev libc6-dev libxdp1 linux-source-6.1 xdp-tools xz-utils)
peer_packages=(clang-19 libc6-dev libdpdk-dev pkgconf)

# Prints, on one line, those of its arguments that are not installed.
missing() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      echo "$package"
  done | sort -u | paste -sd ' '
}
