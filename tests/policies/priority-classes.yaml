name: a value is capped and never the default
policy: builtin:priority-classes
config: {guard: {maxPriority: 10}}
input:
  apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: {name: web}
  value: 1000
  globalDefault: true
expect:
  changes:
    globalDefault: null
    value: 10
