name: a token Secret becomes opaque
policy: builtin:secrets
input:
  apiVersion: v1
  kind: Secret
  metadata: {name: web}
  type: kubernetes.io/service-account-token
expect:
  changes:
    type: "Opaque"
