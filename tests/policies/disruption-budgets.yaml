name: a selector is narrowed
policy: builtin:disruption-budgets
input:
  apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web}
  spec:
    minAvailable: 1
    selector: {matchLabels: {app: web}}
expect:
  changes:
    spec.selector.matchLabels["podferry.io/namespace"]: "default"
    spec.selector.matchLabels["podferry.io/tenant"]: "default"
---
name: a percentage waits for the tenant's count
policy: builtin:disruption-budgets
input:
  apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web}
  spec:
    minAvailable: 50%
    selector: {}
expect:
  waits: policy disruption-budgets
