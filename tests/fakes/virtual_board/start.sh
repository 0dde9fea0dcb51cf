# shellcheck shell=bash
# Does what systemd would, runs /job as an ordinary user, and switches off. As process 1, bash
# also reaps Ray's orphans.
export PATH=/usr/bin:/bin:/usr/sbin:/sbin
busybox mount -t proc proc /proc
eval "set -- $(cat /job)"
home=$1 script=$2

busybox mount -t sysfs sys /sys
busybox mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
mkdir -p /dev/shm "$home"
busybox mount -t tmpfs shm /dev/shm
busybox mount -t ext4 /dev/vdb "$home"
busybox ip link set lo up
busybox hostname board
stty -onlcr
chmod 1777 /tmp
echo "pi:x:1000:1000::$home:/bin/sh" >>/etc/passwd

# Programs run some 40 times slower here, while the clock does not.
export RAY_worker_register_timeout_seconds=600 RAY_worker_niceness=0 RAY_AGENT_START_TIMEOUT_S=900
export RAY_USAGE_STATS_ENABLED=0 ORT_DISABLE_TELEMETRY=1 HOME=$home USER=pi
cd "$home" && setpriv --reuid 1000 --regid 1000 --clear-groups sh -ec "$script" </dev/null
echo "The script ended with $?"
busybox poweroff -f
