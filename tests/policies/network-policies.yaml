name: the subject and its peers are narrowed
policy: builtin:network-policies
input:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: web}
  spec:
    podSelector: {}
    ingress: [{from: [{podSelector: {}}]}]
expect:
  changes:
    spec.ingress[0].from[0].podSelector.matchLabels["podferry.io/namespace"]: "default"
    spec.ingress[0].from[0].podSelector.matchLabels["podferry.io/tenant"]: "default"
    spec.podSelector.matchLabels["podferry.io/namespace"]: "default"
    spec.podSelector.matchLabels["podferry.io/tenant"]: "default"
