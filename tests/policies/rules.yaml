name: each rule gets the result of the last
policy: builtin:rules
settings:
  rules:
    - {name: first, jq: '.spec.priority = ("2Ki" | quantity)'}
    - {name: second, jq: '.metadata.labels.p = "\(.spec.priority)" | del(.spec.priority) | warn("done")'}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  changes: {metadata.labels.p: "2048"}
  warnings: [done]
---
name: a rule leaves other kinds alone
policy: builtin:rules
settings:
  rules:
    - {name: first, jq: 'deny("no")'}
input:
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: web}
  data: {a: b}
expect:
  changes: {}
---
name: a refusal cannot be caught
policy: builtin:rules
settings:
  rules:
    - {name: first, jq: '. as $pod | try deny("no") catch $pod'}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  refused: "rule first: no"
---
name: a rule can keep an object off the host
policy: builtin:rules
settings:
  rules:
    - {name: first, jq: 'skip("not here")'}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  skipped: not here
---
name: an error refuses the object
policy: builtin:rules
settings:
  rules:
    - {name: first, jq: '.spec + 1'}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  refused: rule first failed
---
name: several results refuse the object
policy: builtin:rules
settings:
  rules:
    - {name: first, jq: '., .'}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  refused: several results
