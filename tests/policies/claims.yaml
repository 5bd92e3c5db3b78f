name: a claim crosses without its volume
policy: builtin:claims
input:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: web}
  spec:
    volumeName: mine
    resources: {requests: {storage: 1Gi}}
expect:
  changes:
    spec.volumeName: null
---
name: a selector is refused
policy: builtin:claims
input:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: web}
  spec:
    selector: {matchLabels: {a: b}}
expect:
  refused: spec.selector
---
name: a class is mapped to the host's
policy: builtin:claims
settings: {classes: {gp2: fast}}
input:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: web}
  spec: {storageClassName: gp2}
expect:
  changes:
    spec.storageClassName: "fast"
---
name: a claim on a volume that the tenant made is refused
policy: builtin:claims
tenant:
  - {apiVersion: v1, kind: PersistentVolume, metadata: {name: mine}, spec: {hostPath: {path: /data}}}
input:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: web}
  spec: {volumeName: mine}
expect:
  refused: "the volume mine is refused by the guard: spec.hostPath"
---
name: a claim without a class gets one that is open, not the host's default
policy: builtin:claims
config: {guard: {allow: {storageClasses: [cheap]}}}
input:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: web}
  spec: {accessModes: [ReadWriteOnce]}
expect:
  changes:
    spec.storageClassName: "cheap"
