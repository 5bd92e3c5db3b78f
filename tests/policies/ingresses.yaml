name: a backend is the Service's copy
policy: builtin:ingresses
config: {guard: {allow: {ingressClasses: [public]}}}
input:
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: web}
  spec:
    ingressClassName: public
    defaultBackend: {service: {name: web, port: {number: 80}}}
expect:
  changes:
    spec.defaultBackend.service.name: "web-default-18e9e2fcfd2a79a9"
---
name: a class that is not allowed stays in the tenant
policy: builtin:ingresses
input:
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: web}
  spec:
    ingressClassName: public
    defaultBackend: {service: {name: web, port: {number: 80}}}
expect:
  skipped: policy ingresses
---
name: an Ingress without a class keeps the open one that it was given
policy: builtin:ingresses
config:
  guard: {allow: {ingressClasses: ["*"]}}
  sync: {ingressClasses: {selector: open}}
host:
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: web-default-18e9e2fcfd2a79a9
      labels: {podferry.io/tenant: default, podferry.io/namespace: default}
      annotations:
        podferry.io/name: web
        podferry.io/uid: 00000000-0000-0000-0000-000000000000
        podferry.io/cluster: 00000000-0000-0000-0000-000000000000
    spec: {ingressClassName: public}
input:
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: web}
  spec: {rules: [{host: web.example.com}]}
expect:
  changes:
    spec.ingressClassName: "public"
