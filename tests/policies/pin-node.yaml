name: a new pod gets the virtual node
policy: builtin:pin-node
tenant:
  - {apiVersion: v1, kind: Node, metadata: {name: podferry}}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  changes:
    spec.nodeName: "podferry"
---
name: a gated pod is left for later
policy: builtin:pin-node
tenant:
  - {apiVersion: v1, kind: Node, metadata: {name: podferry}}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
    schedulingGates: [{name: a}]
expect:
  changes: {}
