# shellcheck shell=bash
# The life of the host cluster: our own, or one that the user brings.

is_up() { attached || { [[ -e $STATE/ready ]] && running "$NODES/$FIRST_NODE/init.pid"; }; }

up() {
  lock cluster
  if ! is_up; then
    have "${HOST_PROGRAMS[@]}" containerd catatonit || die "programs are missing; try '$0 install'"
    [[ ! $PODFERRY_LAB/ =~ ^/(run|var/lib|var/log)/ ]] ||
      die "the cluster hides $PODFERRY_LAB from itself; choose another PODFERRY_LAB"
    [[ -d /proc/sys/net/bridge ]] || modprobe br_netfilter || die "the kernel module br_netfilter is needed"
    fresh_state
    trap end_everything EXIT
    contain "$FIRST_NODE"
    (run "$SELF" boot)
    : >"$STATE/ready"
    trap - EXIT
  fi
  echo "$CLUSTERS/host/admin.kubeconfig"
}

# Runs inside the first node.
boot() {
  [[ $(uname -n) == "$FIRST_NODE" && ! -e $STATE/ready ]] || die "boot is not for calling by hand"
  # A fixed hardware address: a bridge would otherwise change it as the second node comes and goes.
  ip link add lab0 up address 02:00:0a:c8:00:01 type bridge
  local family
  for family in "${FAMILIES[@]}"; do
    ip address add "$(node_network "$family" 1)" dev lab0
    ip address add "$(node_network "$family" 9)" dev lab0
    ip route add "$(services "$family")" dev lab0
  done

  start_containerd "$FIRST_NODE" 1
  standard_images
  # Nothing resolves the nodes' names.
  control_plane host --kubelet-preferred-address-types=InternalIP
  start_kubelet "$FIRST_NODE" 1
  start_storage
  dns admin.kubeconfig "$DNS_IP"
  await "cluster DNS" timeout 1 busybox nslookup -type="$(pick "${FAMILIES[0]}" a aaaa)" \
    kubernetes.default.svc.cluster.local "$DNS_IP"
}

start_storage() {
  kubectl create -f - >/dev/null <<END
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/host-path
volumeBindingMode: WaitForFirstConsumer
END
  # The provisioner makes folders that only root can write, and hostPath volumes ignore fsGroup.
  daemon volumes sh -c \
    'while sleep 0.5; do find /tmp/hostpath_pv -mindepth 1 -maxdepth 1 -perm 750 -exec chmod 777 {} +; done'
}

# Tenants then run as plain processes, on an address of this machine that the host's pods can reach.
attach() { # KUBECONFIG
  [[ -r ${1:-} ]] || die "cannot read the kubeconfig '${1:-}'"
  lock cluster
  attached || ! is_up || die "the local cluster is up in $PODFERRY_LAB; take it down or choose another PODFERRY_LAB"
  install_programs "${CONTROL_PLANE_PROGRAMS[@]}" >&2
  local config ip range
  config=$(kubectl --kubeconfig "$1" config view --minify --flatten)
  if attached; then
    [[ $config == "$(<"$CLUSTERS/host/admin.kubeconfig")" ]] || die "attached to another cluster; take that down first"
    return
  fi
  range=$(service_range "$1") || die "cannot reach the cluster in $1"
  ip=${PODFERRY_ADDRESS:-$(own_address)}
  [[ $ip ]] || die "set PODFERRY_ADDRESS to an address of this machine that the host's pods can reach"
  fresh_state
  mkdir "$CLUSTERS/host"
  echo "$config" >"$CLUSTERS/host/admin.kubeconfig"
  echo "$ip $range" >"$STATE/attached"
}

# A tenant's range must cover the host's. Hosts before 1.33 do not tell theirs, and nearly all have a /16 or a /112.
service_range() { # KUBECONFIG
  local get=(kubectl --kubeconfig "$1" --request-timeout=10s get) ip
  "${get[@]}" servicecidr kubernetes -o 'jsonpath={.spec.cidrs[0]}' 2>/dev/null && return
  ip=$("${get[@]}" service kubernetes -n default -o 'jsonpath={.spec.clusterIP}') || return
  if [[ $ip == *:* ]]; then echo "${ip%:*}:0/112"; else echo "${ip%.*.*}.0.0/16"; fi
}

# The address on the interface of the default route.
own_address() {
  local device
  device=$(ip -4 route show default | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
  [[ -z $device ]] || ip -4 -o address show dev "$device" | sed -n '1s/.* inet \([0-9.]*\).*/\1/p'
}

down() {
  lock cluster
  end_everything
}

end_everything() {
  [[ -d $CLUSTERS ]] || return 0
  # Other pid files of the sealed cluster hold ids from inside it, which mean nothing out here.
  if attached; then stop "$CLUSTERS"/*/*.pid; else release "$FIRST_NODE"; fi
  rm -rf --one-file-system "$STATE" "$PODFERRY_LAB"/.cluster-*.lock
}

fresh_state() {
  end_everything
  rm -f "$LOGS"/*.log
  mkdir -p "$LOGS"
  mkdir -m 700 "$STATE" "$CLUSTERS"
}
