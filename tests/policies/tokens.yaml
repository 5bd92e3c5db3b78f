name: a projected token comes from the pod's own Secret
policy: builtin:tokens
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
    volumes: [{name: api, projected: {sources: [{serviceAccountToken: {path: token}}]}}]
expect:
  changes:
    spec.volumes[api].projected.sources[0].secret.items[0]: {"key":"token-1d4d60d588315c5e","path":"token"}
    spec.volumes[api].projected.sources[0].secret.name: "web-tokens-89613802c157ea0d"
    spec.volumes[api].projected.sources[0].serviceAccountToken: null
