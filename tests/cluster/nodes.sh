# shellcheck shell=bash
# What makes a sealed set of namespaces a node, and the second node that some tests need.

node() {
  ! attached || die "nodes can be added only to the local cluster"
  lock nodes
  if ! running "$NODES/$SECOND_NODE/init.pid" || [[ ! -e $NODES/$SECOND_NODE/joined ]]; then
    release "$SECOND_NODE"
    contain "$SECOND_NODE"
    weigh_as_node "$SECOND_NODE"
    ip link delete node2 2>/dev/null || true
    ip link add node2 up master lab0 type veth peer name eth0 netns "$(pid_of "$NODES/$SECOND_NODE/init.pid")"
    # Or a pod there could not reach its neighbour by the first node's node port.
    ip link set node2 type bridge_slave hairpin on
    local family
    for family in "${FAMILIES[@]}"; do ip route replace "$(node_pods "$family" 2)" via "$(node_address "$family" 2)"; done
    (enter "$SECOND_NODE" "$SELF" join)
  fi
  await "$SECOND_NODE" is_schedulable "$SECOND_NODE"
  echo "$SECOND_NODE"
}

unnode() {
  ! attached || die "nodes can be removed only from the local cluster"
  lock nodes
  release "$SECOND_NODE"
  local family
  for family in "${FAMILIES[@]}"; do ip route delete "$(node_pods "$family" 2)" 2>/dev/null || true; done
  kubectl delete node "$SECOND_NODE" --ignore-not-found >/dev/null
  # The pod collector would take a minute to notice.
  kubectl delete pods -A --field-selector "spec.nodeName=$SECOND_NODE" --force --wait=false &>/dev/null
}

is_schedulable() { # NODE
  local found
  found=$(kubectl get node "$1" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}')
  [[ $found == True* && $found != *node.kubernetes.io/not-ready* ]]
}

# Runs inside the second node.
join() {
  [[ $(uname -n) == "$SECOND_NODE" ]] || die "join is not for calling by hand"
  local family archive
  ip link set eth0 up
  for family in "${FAMILIES[@]}"; do
    ip address add "$(node_network "$family" 2)" dev eth0
    ip route add default via "$(node_address "$family" 1)"
  done
  start_containerd "$SECOND_NODE" 2
  for archive in "$STATE"/images/*.tar; do "${IMPORT_IMAGE[@]}" "$archive" >/dev/null; done
  start_kubelet "$SECOND_NODE" 2
  : >"$NODES/$SECOND_NODE/joined"
}

start_containerd() ( # NODE NUMBER
  ranges=$(in_each_family node_pods "$2" | sed 's/[^,]\+/[{"subnet": "&"}]/g')
  cd "$NODES/$1" || exit
  mkdir /run/cni.d
  cat >/run/cni.d/lab.conflist <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "ranges": [$ranges]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:lab"
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = {bin_dir = "/usr/lib/cni", conf_dir = "/run/cni.d"}
END
  daemon containerd containerd --config containerd.toml
  await_daemon containerd ctr version
)

start_kubelet() ( # NODE NUMBER
  use_hosts_programs
  addresses=$(in_each_family node_address "$2")
  cd "$CLUSTERS/host" || exit
  identity "$NODES/$1/kubelet" "/O=system:nodes/CN=system:node:$1" "IP:${addresses/,/,IP:},DNS:$1"
  identity "$NODES/$1/proxy" /CN=system:kube-proxy
  cd "$NODES/$1" || exit
  # Eviction and image collection are off: on a full disk they would remove images that cannot be pulled again.
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: "$CLUSTERS/host/ca.crt"}}
tlsCertFile: kubelet.crt
tlsPrivateKeyFile: kubelet.key
clusterDNS: ["$DNS_IP"]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/flexvolume
failSwapOn: false
failCgroupV1: false
oomScoreAdj: 0
enforceNodeAllocatable: [none]
evictionHard: {memory.available: 0%, nodefs.available: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
END
  daemon kubelet kubelet --config=kubelet.yaml --kubeconfig=kubelet.kubeconfig --node-ip="$addresses"
  keep_best_effort_weighted
  daemon kube-proxy kube-proxy --kubeconfig=proxy.kubeconfig --cluster-cidr="$(in_each_family all_pods)" \
    --oom-score-adj=0 --nodeport-addresses="$(in_each_family only_node "$2")" \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  await_daemon kubelet kubectl get node "$1"
)
