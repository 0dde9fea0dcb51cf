#!/bin/bash
# parts.sh system|16k|64k: make that folder here, from Debian 12's packages for arm64.
set -euo pipefail
work=$(mktemp -d -p "$PWD")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{archives/partial,made,tree} apt/lists/partial
state=$PWD/apt made=$work/made

# With a state of its own, so that it needs no root and the host learns no second architecture.
arm() {
    "$1" -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$work" \
        -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status=/dev/null \
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=- "${@:2}"
}

read_the_hosts_mirror() {
    mirror=$(apt-get update --print-uris | sed -nE "s#^'(.*)/dists/bookworm/InRelease'.*#\1#p")
    for suite in bookworm bookworm-backports; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror%%$'\n'*} $suite main"
    done >"$state/sources.list"
    arm apt-get update
}

system() {
    arm apt-get install --download-only --no-install-recommends base-files bash busybox-static \
        coreutils dash findutils grep libc-bin mawk sed util-linux
    for package in archives/*.deb; do dpkg-deb --extract "$package" tree; done
    # What the packages' own scripts would have done.
    ln -s mawk tree/usr/bin/awk
    echo root:x:0:0::/root:/bin/sh >tree/etc/passwd
    echo 127.0.0.1 localhost >tree/etc/hosts
    cp tree/bin/busybox "$made"
    mke2fs -q -t ext4 -b 4096 -d tree "$made/disk" 4G
}

debians_kernel() {
    package=$(arm apt-cache -t bookworm-backports show --no-all-versions linux-image-arm64-16k |
        sed -nE 's/^Depends: (linux-image-[^ ,]+).*/\1/p')
    arm apt-get download "$package"
    dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x -C "$made" --wildcards --transform 's#.*/##' \
        './boot/vmlinuz*' '*/'{virtio_mmio,virtio_blk,crc16,crc32c_generic,mbcache,jbd2,ext4}'.ko*'
    xz --decompress "$made"/*.xz
    mv "$made"/vmlinuz* "$made/Image"
}

# Debian has none with 64K pages, so this builds the least that runs Ray from its source.
own_kernel() {
    arm apt-get download linux-source-6.1
    dpkg-deb --fsys-tarfile linux-source-6.1_*.deb | tar -xO ./usr/src/linux-source-6.1.tar.xz |
        tar -xJ -C tree --strip-components 1
    printf 'CONFIG_%s=y\n' ARM64_{64K_PAGES,VA_BITS_48,USE_LSE_ATOMICS,HW_AFDBM} EXPERT SMP PRINTK BUG \
        MULTIUSER TTY SERIAL_AMBA_PL011{,_CONSOLE} BINFMT_{ELF,SCRIPT} BLOCK BLK_DEV{,_INITRD} \
        VIRTIO_{MENU,MMIO,BLK} EXT4_FS PROC_{FS,SYSCTL,PAGE_MONITOR} SYSFS SHMEM TMPFS DEVTMPFS NET UNIX \
        INET FUTEX EPOLL EVENTFD TIMERFD SIGNALFD POSIX_TIMERS HIGH_RES_TIMERS NO_HZ_IDLE HZ_100 \
        FILE_LOCKING ADVISE_SYSCALLS MEMBARRIER BASE_FULL CGROUPS RTC_{CLASS,HCTOSYS,DRV_PL031} \
        CC_OPTIMIZE_FOR_SIZE >tree/wanted
    export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-
    make -s -C tree KCONFIG_ALLCONFIG=wanted allnoconfig
    make -s -C tree -j2 Image
    cp tree/arch/arm64/boot/Image "$made"
}

read_the_hosts_mirror
cd "$work"
case $1 in
    system) system ;;
    16k) debians_kernel ;;
    64k) own_kernel ;;
esac
mv "$made" "../$1"
