name: a ConfigMap crosses as it is
policy: builtin:config-maps
input:
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: web}
  data: {a: b}
expect: {}
