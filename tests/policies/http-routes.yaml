name: a route attaches to the host's Gateway
policy: builtin:http-routes
settings: {gateways: [{namespace: edge, name: public}]}
input:
  apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata: {name: web}
  spec:
    parentRefs: [{name: public}]
    rules: [{backendRefs: [{name: web, port: 80}]}]
expect:
  changes:
    spec.parentRefs[public].namespace: "edge"
    spec.rules[0].backendRefs[0].name: "web-default-18e9e2fcfd2a79a9"
