name: a copy gets its host name and loses kubectl's annotation
policy: builtin:metadata
input:
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: web, annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}}
  data: {a: b}
expect:
  changes:
    metadata.annotations: null
    metadata.name: "web-default-18e9e2fcfd2a79a9"
    metadata.namespace: "podferry"
