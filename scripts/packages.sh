# The Debian packages that tests and benchmarks use. Sourced by the other scripts.

test_packages=(
  gcc golang-github-cilium-ebpf-dev golang-go
  bpftool clang-19 ethtool iproute2 iputils-ping libbpf-dev libbpf1 libc6-dev llvm-19 lz4 netbase nftables python3
  procps strace tcpdump tshark valgrind xdp-tools xz-utils zstd
)
python_packages=(binutils clang-19 dpkg-dev libbpf-dev libc6-dev libpcap0.8 man-db python3 python3-venv)
corpus_packages=(bpftool clang-19 libbpf-dev libc6-dev libxdp1 linux-source-6.1 xdp-tools xz-utils)
tc_corpus_packages=(bpftool clang-19 gcc libc6-dev libelf-dev linux-source-6.12 make python3 xz-utils zlib1g-dev)
qemu_packages=(clang-19 cpio e2fsprogs iproute2 kmod libbpf-dev libc6-dev qemu-system-x86 xz-utils)
peer_packages=(
  clang-19 libbpf-dev libc6-dev libdpdk-dev linux-source-6.1 linux-source-6.12 pkgconf valgrind xz-utils
)

# Prints, on one line, those of its arguments that are not installed.
missing() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      echo "$package"
  done | sort -u | paste -sd ' '
}

# Installs those of its arguments that are not installed, through sudo unless this is root.
install_missing() {
  local absent as_root=(env DEBIAN_FRONTEND=noninteractive)
  command -v apt-get >/dev/null || { echo "this needs Debian 12, with: $*" >&2; exit 2; }
  read -ra absent <<<"$(missing "$@")"
  ((${#absent[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" apt-get install -qy --no-install-recommends "${absent[@]}"
}
