name: the pod's name is the tenant's and its address stays a field path
policy: builtin:field-paths
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers:
      - name: main
        image: nginx
        env:
          - {name: ME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
expect:
  changes:
    spec.containers[main].env[ME].value: "web"
    spec.containers[main].env[ME].valueFrom: null
