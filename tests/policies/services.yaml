name: a selector is narrowed to the tenant's namespace
policy: builtin:services
input:
  apiVersion: v1
  kind: Service
  metadata: {name: web}
  spec:
    selector: {app: web}
    ports: [{port: 80}]
expect:
  changes:
    spec.selector["podferry.io/namespace"]: "default"
    spec.selector["podferry.io/tenant"]: "default"
