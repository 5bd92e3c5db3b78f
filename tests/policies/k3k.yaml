name: a default class is marked as k3k marks it
policy: builtin:k3k
input:
  apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: {name: usual}
  value: 0
  globalDefault: true
expect:
  changes:
    metadata.annotations["priorityclass.k3k.io/globalDefault"]: "true"
---
name: the DNS Service stays in the tenant
policy: builtin:k3k
input:
  apiVersion: v1
  kind: Service
  metadata: {name: kube-dns, namespace: kube-system}
  spec: {ports: [{port: 53}]}
expect:
  skipped: DNS Service
