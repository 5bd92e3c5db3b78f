name: the admin's node selector replaces the virtual node
policy: builtin:scheduling
config: {nodes: {selector: pool=tenants}}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  changes:
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0]: {"matchExpressions":[{"key":"pool","operator":"In","values":["tenants"]}]}
