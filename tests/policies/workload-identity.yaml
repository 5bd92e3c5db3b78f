name: an account's own entry wins over its namespace's
policy: builtin:workload-identity
settings: {accounts: {default/uploader: s3-writer, default/*: reader}}
allow: {serviceAccounts: [s3-writer, reader]}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
    serviceAccountName: uploader
expect:
  changes: {spec.serviceAccountName: s3-writer}
---
name: any other account gets its namespace's
policy: builtin:workload-identity
settings: {accounts: {default/uploader: s3-writer, default/*: reader}}
allow: {serviceAccounts: [s3-writer, reader]}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  changes: {spec.serviceAccountName: reader}
---
name: the same name in another namespace gets nothing
policy: builtin:workload-identity
settings: {accounts: {default/uploader: s3-writer, default/*: reader}}
allow: {serviceAccounts: [s3-writer, reader]}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web, namespace: other}
  spec:
    containers: [{name: main, image: nginx}]
    serviceAccountName: uploader
expect:
  changes: {}
---
name: the guard must allow the account too
policy: builtin:workload-identity
settings: {accounts: {default/uploader: s3-writer, default/*: reader}}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  refused: guard.allow.serviceAccounts
