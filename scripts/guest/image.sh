# Makes a guest's disk and initial RAM disks from Debian 12's packages, which it unpacks and never
# installs. Sourced by scripts/test-kernels.

guest_packages=(
  base-files base-passwd bash bpftool bsdutils busybox-static coreutils dash dbus ethtool findutils
  grep iproute2 iputils-ping kmod libbpf-dev libc-bin libgcc-s1 mount nftables procps python3 sed
  strace systemd tcpdump udev util-linux
)

# Runs apt-get or apt-cache as on an empty system of the guest's architecture.
guest_apt() {
  "$1" -o Dir::State::Lists="$image/apt/lists" -o Dir::Cache="$image/apt" \
    -o Dir::State::status=/dev/null -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" \
    -o APT::Architecture="$arch" -o APT::Architectures="$arch" "${@:2}"
}

# The package that holds today's build of a kernel, such as linux-image-6.1.0-40-amd64.
kernel_package() {
  local meta=linux-image-$1-$arch
  [[ $1 != 6.1 ]] || meta=linux-image-$arch
  guest_apt apt-cache depends "$meta" | grep -om1 "linux-image-$1\.[^ ]*" ||
    fail "apt knows no $meta: the guests need Debian 12's package sources"
}

download() {
  local kernel package
  mkdir -p "$image"/apt/{lists,archives}/partial
  guest_apt apt-get -qq update
  guest_apt apt-get -qq install --download-only --no-install-recommends "${guest_packages[@]}"
  for kernel in "${all_kernels[@]}"; do
    package=$(kernel_package "$kernel")
    (cd "$image/apt/archives" && guest_apt apt-get -qq download "$package")
  done
}

unpack() {
  local package folder
  for folder in bin sbin lib lib64; do
    mkdir -p "$root/usr/$folder"
    ln -s "usr/$folder" "$root/$folder"
  done
  # As dpkg -x does, but that would replace the links above.
  for package in "$image"/apt/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -xC "$root" --keep-directory-symlink \
      --exclude={./usr/share/{doc,locale,man},'*/kernel/sound','*/drivers/'{gpu,media,net/wireless}}
  done
  cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
  cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
  printf '%032d\n' 1 >"$root/etc/machine-id"
  # These would double the time to boot. guest.service starts the few units that matter.
  rm -r "$root"/lib/systemd/{system-generators,system/sysinit.target.wants}
  find "$root/lib/udev/rules.d" -type f ! -name '*-udev-default.*' ! -name '*-net-setup-link.*' \
    ! -name '*-systemd.*' -delete
}

# It holds busybox and the modules that reach the disk and the shared folders.
make_initrd() {
  local kernel=$1 initrd=$image/initrd release module
  release=$(basename "$root/lib/modules/$kernel".*)
  mv "$root/boot/vmlinuz-$release" "$image/vmlinuz-$kernel"
  depmod -b "$root" "$release"
  mkdir -p "$initrd"/{bin,modules}
  cp "$root/bin/busybox" "$initrd/bin"
  cp scripts/guest/init "$initrd"
  modprobe -d "$root" -S "$release" -C /dev/null --show-depends -a \
    virtio_pci virtio_blk virtio_console crc32c_generic ext4 9pnet_virtio 9p |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    xz -dcf "$module" >"$initrd/modules/${module##*/}.raw"
    echo "${module##*/}.raw" >>"$initrd/modules/order"
  done
  (cd "$initrd" && find . | cpio --quiet -oH newc) >"$image/initrd-$kernel"
  rm -r "$initrd"
}

# Does nothing if the image was made by these same scripts.
make_image() {
  local root=$image/root recipe kernel
  recipe=$(cat scripts/guest/{image.sh,init} | sha256sum)
  [[ $(cat "$image/recipe" 2>/dev/null) != "$recipe" ]] || return 0
  echo "==> making the $arch guest in $image" >&2
  rm -rf "$image"
  download
  unpack
  for kernel in "${all_kernels[@]}"; do make_initrd "$kernel"; done
  mkfs.ext4 -q -O ^has_journal -E lazy_itable_init=0 -d "$root" "$image/disk" 4G >/dev/null
  rm -r "$root" "$image/apt"
  echo "$recipe" >"$image/recipe"
}
