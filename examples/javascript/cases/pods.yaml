name: a container gets the zone, unless it has one
settings: {zone: Europe/Lisbon}
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers:
      - {name: main, image: nginx}
      - {name: clock, image: nginx, env: [{name: TZ, value: UTC}]}
expect:
  changes:
    spec.containers[main].env[TZ]: {name: TZ, value: Europe/Lisbon}
