name: a pod names the copy of its Secret and gets no token of the host
policy: builtin:references
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
    volumes: [{name: tls, secret: {secretName: tls}}]
expect:
  changes:
    spec.automountServiceAccountToken: false
    spec.serviceAccountName: "default"
    spec.volumes[tls].secret.secretName: "tls-default-8f858823cd35cad0"
---
name: an in-tree storage plugin is refused
policy: builtin:references
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
    volumes: [{name: disk, rbd: {image: a}}]
expect:
  refused: spec.volumes[0].rbd
---
name: an ephemeral volume waits while a claim of its name is not the pod's
policy: builtin:references
tenant:
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: web-data}}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
    volumes: [{name: data, ephemeral: {volumeClaimTemplate: {}}}]
expect:
  waits: the claim web-data was not made for this pod
