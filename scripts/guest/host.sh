# What the machine that runs the guests needs.

qemu_packages=(clang-19 cpio e2fsprogs iproute2 kmod libbpf-dev libc6-dev qemu-system-x86 xz-utils)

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
