name: a hand-written slice follows its Service
policy: builtin:endpoint-slices
tenant:
  - {apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 5432}]}}
input:
  apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: db, labels: {kubernetes.io/service-name: db}}
  addressType: IPv4
  endpoints: [{addresses: [203.0.113.7]}]
expect:
  changes:
    metadata.labels["endpointslice.kubernetes.io/managed-by"]: "podferry.io"
    metadata.labels["kubernetes.io/service-name"]: "db-default-5dad43e273670395"
