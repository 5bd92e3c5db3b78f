# Turns on what the defaults leave off, so that `helm lint` renders every template.
nodes: {mode: mirror}
rbac: {nodeStats: true, storageClasses: true, priorityClasses: true}
config:
  guard: {hostRanges: [203.0.113.0/24], allow: {ingressClasses: [public], runtimeClasses: [gvisor]}}
  show: [{kind: v1/Service, name: postgres, namespace: databases, as: shop/db}]
policies:
  defaults:
    claims: {enabled: false}
    events: {enabled: false}
    metadata: {settings: {fromHost: [cost.example.com/]}}
  after:
    - {use: team.wasm}
    - {use: "builtin:snapshots"}
    - {use: "builtin:gateway-api", settings: {gateways: [{namespace: edge, name: public}]}}
    - use: builtin:rules
      match: {kinds: [example.com/v1/Widget]}
      settings: {rules: [{name: same, kinds: ["*"], reads: {host: [example.com/v1/WidgetClass]}, jq: .}]}
    - use: builtin:custom-kind
      settings: {kind: example.com/v1/Proxy, fields: [spec.size], imports: [{kind: v1/Secret, suffix: -auth}]}
  files: {team: AGFzbQEAAAA=}
controlPlane: {serviceCIDR: 10.43.0.0/16, persistence: {enabled: false}}
expose: {type: LoadBalancer, ingress: {host: blue.example.com, className: nginx}}
quota: {pods: 50, requests.storage: 100Gi}
limitRange: {defaultRequest: {cpu: 50m}, min: {cpu: 10m}, max: {memory: 1Gi}, maxLimitRequestRatio: {memory: 4}}
networkPolicy: {hostApiServer: {to: [{ipBlock: {cidr: 10.0.0.0/28}}]}}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}, alertLabels: {team: platform}}
grafanaDashboard: {enabled: true, annotations: {grafana_folder: Tenants}}
snapshots: {schedule: "0 3 * * *", location: "s3://backups/tenants", secretName: backups}
dns: {stubZones: {corp.example.com: [10.0.0.53]}}
