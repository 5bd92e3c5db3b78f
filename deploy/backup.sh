#!/usr/bin/env bash
# Saves or restores the etcd and the keys of a tenant that the chart runs.
#
#   backup.sh save|restore RELEASE NAMESPACE FILE
#
# The tenant's API is down meanwhile, and its pods keep running. The data in its claims is the host's to back up.
# BUSYBOX_IMAGE names the image that reads and writes etcd's volume.
set -euo pipefail

if (($# != 4)) || [[ ! $1 =~ ^(save|restore)$ ]]; then
  sed -n '2,7s/^# \{0,1\}//p' "$0" >&2
  exit 2
fi
action=$1 release=$2 namespace=$3 file=$4
umask 077
work=$(mktemp -d)

k() { kubectl --namespace "$namespace" "$@"; }
die() { echo "backup.sh: $*" >&2; exit 1; }

plane=$(k get statefulsets -o name --selector "podferry.io/release=$release,podferry.io/component=control-plane")
[[ $plane ]] || die "the namespace $namespace has no release $release that runs a control plane"
name=${plane#*/} name=${name%-control-plane}
claim=data-$name-control-plane-0 helper=$name-backup syncer=deployment/$name-syncer
k get "persistentvolumeclaim/$claim" >/dev/null || die "the control plane has no claim; see controlPlane.persistence"
replicas=$(k get "$syncer" -o 'jsonpath={.spec.replicas}')

resume() {
  k delete "pod/$helper" --ignore-not-found >/dev/null
  k scale "$plane" --replicas=1 >/dev/null
  k scale "$syncer" --replicas="$replicas" >/dev/null
  rm -rf "$work"
}

stop() { # WORKLOAD COMPONENT
  k scale "$1" --replicas=0 >/dev/null
  k wait pods --for=delete --timeout=5m --selector "podferry.io/release=$release,podferry.io/component=$2" >/dev/null
}

# The helper runs as the control plane does, so that the files keep their owner and no quota stands in its way.
mount_volume() {
  trap resume EXIT
  stop "$plane" control-plane
  k create -f - >/dev/null <<END
apiVersion: v1
kind: Pod
metadata: {name: $helper}
spec:
  securityContext: $(k get "$plane" -o 'jsonpath={.spec.template.spec.securityContext}')
  priorityClassName: "$(k get "$plane" -o 'jsonpath={.spec.template.spec.priorityClassName}')"
  tolerations: $(k get "$plane" -o 'jsonpath={.spec.template.spec.tolerations}')
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  volumes: [{name: data, persistentVolumeClaim: {claimName: $claim}}]
  containers:
    - name: helper
      image: ${BUSYBOX_IMAGE:-docker.io/library/busybox:1.37}
      command: [sleep, "3600"]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: data, mountPath: /data}]
END
  k wait "pod/$helper" --for=condition=Ready --timeout=5m >/dev/null
}

start() {
  trap - EXIT
  resume
  k rollout status "$plane" --timeout=10m >/dev/null
  k rollout status "$syncer" --timeout=10m >/dev/null
}

save() {
  k get "secret/$name-keys" -o 'jsonpath={"{"}"data": {.data}{"}"}' >"$work/keys.json"
  grep -q '"ca.key"' "$work/keys.json" || die "the Secret $name-keys has no keys; a running control plane fills it within a minute"
  mount_volume
  k exec "$helper" -- tar -C /data -cf - etcd >"$work/etcd.tar"
  tar -tf "$work/etcd.tar" etcd/member/snap/db >/dev/null
  tar -C "$work" -czf "$file" keys.json etcd.tar
  start
  echo "Saved $file. It holds the tenant's keys and all its Secrets."
}

restore() {
  # Before anything is stopped or overwritten.
  tar -C "$work" -xzf "$file" keys.json etcd.tar || die "$file is not a backup of this script"
  trap resume EXIT
  stop "$syncer" syncer
  mount_volume
  k exec -i "$helper" -- sh -ec 'cd /data; rm -rf new; mkdir new; tar -C new -xf -; rm -rf etcd keys.json; mv new/etcd .; rmdir new' \
    <"$work/etcd.tar"
  k patch "secret/$name-keys" --type=merge --patch-file "$work/keys.json" >/dev/null
  # Credentials under the keys that were just replaced must not be mounted again.
  k patch "secret/$name-kubeconfig" --type=merge --patch '{"data": null}' >/dev/null
  start
  echo "Restored. To see what the host still holds for another identity, and then to accept it:"
  echo "  kubectl -n $namespace exec $syncer -- podferry adopt --dry-run"
}

"$action"
