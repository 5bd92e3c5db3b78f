name: the phase and the address come up
policy: builtin:status
counterpart: {apiVersion: v1, kind: Pod, status: {phase: Running, podIP: 10.0.0.7}}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  changes:
    status.phase: "Running"
    status.podIP: "10.0.0.7"
