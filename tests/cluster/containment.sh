# shellcheck shell=bash
# Each node lives in namespaces and cgroups of its own, so that a kubelet cannot change the machine.
# The first node's also hold the control planes, and the second node is nested in them.

is_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Starts a node's pid 1. Its folder, $NODES/NODE, records that pid and the cgroups as the caller sees them.
contain() ( # NODE
  mkdir -p "$NODES/$1"
  cd "$NODES/$1" || exit
  make_cgroups "podferry-$(sha256sum <<<"$PWD" | cut -c1-8)" >cgroups
  (join_cgroups "$1" && daemon namespaces \
    unshare --fork --kill-child --pid --net --uts --ipc --cgroup --mount --propagation private "$SELF" seal "$1")
  await_daemon namespaces test -e sealed
  if is_cgroup_v2; then delegate_cgroup "$(<cgroups)"; fi
)

# Replaces this shell with a command in a node's namespaces.
enter() { # NODE COMMAND...
  local pid
  pid=$(pid_of "$NODES/$1/init.pid") || die "the cluster is not up"
  join_cgroups "$1"
  # nsenter forks and passes no signal on, so its death has to be the command's signal.
  exec nsenter --target "$pid" --all setpriv --pdeathsig TERM "${@:2}"
}

# The end of a pid 1 is the end of every process in its namespace.
release() { # NODE
  stop "$NODES/$1"/{init,namespaces}.pid
  await "the processes of $1 to end" remove_cgroups "$1"
  rm -rf --one-file-system "${NODES:?}/$1"
}

make_cgroups() { # NAME: prints their folders
  local controllers path parent
  if is_cgroup_v2; then
    # A cgroup that has processes cannot pass controllers on, which rules out the caller's own as the parent.
    enable_controllers /sys/fs/cgroup
    mkdir -p "/sys/fs/cgroup/$1"
    echo "/sys/fs/cgroup/$1"
    return
  fi
  # One subtree in each hierarchy, below the caller's own, so the caller's limits still hold.
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    parent=/sys/fs/cgroup/${controllers:-unified}${path%/}
    [[ -d $parent ]] || continue
    mkdir -p "$parent/$1"
    echo "$parent/$1"
    if [[ $controllers == cpuset ]]; then cp "$parent"/cpuset.{cpus,mems} "$parent/$1"; fi
  done </proc/self/cgroup
}

enable_controllers() { # CGROUP
  sed 's/[^ ]\+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control" ||
    die "cannot enable the cgroup controllers of $1; in a container, first move its processes to a child cgroup"
}

# Empties the root of a v2 cgroup namespace into a leaf, so that the kubelet can use controllers below it.
delegate_cgroup() { # CGROUP
  local pid pids
  mkdir -p "$1/init"
  mapfile -t pids <"$1/cgroup.procs"
  for pid in "${pids[@]}"; do
    echo "$pid" >"$1/init/cgroup.procs" || [[ ! -e /proc/$pid ]]
  done
  enable_controllers "$1"
}

join_cgroups() { # NODE
  local dir
  while read -r dir; do
    if [[ -d $dir/init ]]; then dir+=/init; fi
    echo $BASHPID >"$dir/cgroup.procs"
  done <"$NODES/$1/cgroups"
}

# With cgroup v1, a nested node would otherwise get as much of a busy CPU as each single thread of its parent does.
weigh_as_node() { # NODE
  local dir
  while read -r dir; do
    if [[ -e $dir/cpu.shares ]]; then echo 4096 >"$dir/cpu.shares"; fi
  done <"$NODES/$1/cgroups"
}

# A kubelet gives all pods without CPU requests together the least weight there is, and sets it anew at each new pod.
# On a busy machine they would take minutes to start beside a pod that has a request.
keep_best_effort_weighted() {
  local file=/sys/fs/cgroup/kubepods/besteffort/cpu.weight weight=10
  is_cgroup_v2 || file=$(findmnt -fn -t cgroup -O cpu -o TARGET)/kubepods/besteffort/cpu.shares weight=128
  # shellcheck disable=SC2016
  daemon weight sh -c 'while sleep 0.3; do [ ! -e "$1" ] || echo "$2" >"$1"; done' sh "$file" $weight
}

remove_cgroups() { # NODE
  local dir
  [[ -e $NODES/$1/cgroups ]] || return 0
  while read -r dir; do
    [[ ! -d $dir ]] || find "$dir" -depth -type d -delete || return
  done <"$NODES/$1/cgroups"
}

# Runs as pid 1 of the new namespaces, in the node's folder.
seal() { # NODE
  [[ $$ == 1 ]] || die "seal is not for calling by hand"
  # /proc is still the caller's, so this is the pid seen from outside.
  fingerprint self >init.pid
  seal_kernel
  local dir private=(/var/lib /var/log)
  # Both nodes see the same volumes, as the provisioner gives them no node affinity.
  if [[ $1 == "$FIRST_NODE" ]]; then private+=(/tmp/hostpath_pv); fi
  for dir in "${private[@]}"; do
    mkdir -p "$dir" "private$dir"
    mount --bind "private$dir" "$dir"
  done
  mount --make-rshared / # new peer groups: the links to the machine's mounts are already cut

  busybox hostname "$1"
  ip link set lo up
  echo 1 | tee /proc/sys/net/{ipv4/ip_forward,bridge/bridge-nf-call-iptables} >/dev/null
  if [[ $PODFERRY_FAMILIES == *ipv6* ]]; then
    echo 1 | tee /proc/sys/net/{ipv6/conf/all/forwarding,bridge/bridge-nf-call-ip6tables} >/dev/null
    # Or a new address could not be used for its first seconds.
    echo 0 | tee /proc/sys/net/ipv6/conf/{all,default}/accept_dad >/dev/null
  fi
  : >sealed
  exec catatonit -P
}

seal_kernel() {
  local hierarchies dir type options setting file
  hierarchies=$(findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS | grep '^/sys/fs/cgroup')
  mount -t proc proc /proc
  umount --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  [[ $hierarchies == '/sys/fs/cgroup '* ]] || mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r dir type options; do
    mkdir -p "$dir"
    mount -t "$type" -o "$options" "$type" "$dir"
  done <<<"$hierarchies"

  # Machine-wide sysctls are read-only, and those the kubelet insists on are plain files.
  mount --bind -o ro /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,rw /proc/sys/net
  mount -t tmpfs -o mode=755 tmpfs /run
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp /run/sysctl.XXXX)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}
