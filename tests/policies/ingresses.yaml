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
