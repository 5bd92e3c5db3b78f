# Turns on what the defaults leave off, so that `helm lint` renders every template.
nodes: {mode: mirror}
rbac: {nodeStats: true, storageClasses: true, priorityClasses: true}
config: {guard: {hostRanges: [203.0.113.0/24], allow: {ingressClasses: [public], runtimeClasses: [gvisor]}}}
policies:
  defaults:
    claims: {enabled: false}
    metadata: {settings: {fromHost: [cost.example.com/]}}
  after: [{use: team.wasm}]
  files: {team: AGFzbQEAAAA=}
controlPlane: {serviceCIDR: 10.43.0.0/16, persistence: {enabled: false}}
expose: {type: LoadBalancer, ingress: {host: blue.example.com, className: nginx}}
quota: {pods: 50, requests.storage: 100Gi}
limitRange: {defaultRequest: {cpu: 50m}}
networkPolicy: {hostApiServer: {to: [{ipBlock: {cidr: 10.0.0.0/28}}]}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
