name: the Secret gets a host name
policy: builtin:certificates
settings: {issuers: [{kind: ClusterIssuer, name: public}]}
input:
  apiVersion: cert-manager.io/v1
  kind: Certificate
  metadata: {name: web}
  spec:
    secretName: tls
    issuerRef: {kind: ClusterIssuer, name: public}
expect:
  changes:
    spec.secretName: "tls-default-8f858823cd35cad0"
---
name: another issuer is refused
policy: builtin:certificates
settings: {issuers: [{kind: ClusterIssuer, name: public}]}
input:
  apiVersion: cert-manager.io/v1
  kind: Certificate
  metadata: {name: web}
  spec:
    secretName: tls
    issuerRef: {kind: ClusterIssuer, name: internal}
expect:
  refused: spec.issuerRef
