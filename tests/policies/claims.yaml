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
