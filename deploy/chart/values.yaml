image:
  # No image is published yet: build deploy/Containerfile and name the result here.
  repository: podferry
  tag: ""  # by default the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []  # for the chart's own pods

tenant:
  name: ""  # part of every host name, so it must never change; by default the release's name
  # A Secret with the kubeconfig of a control plane that you already have. The chart then runs none, and no DNS.
  kubeconfigSecret: ""
  kubeconfigKey: kubeconfig  # the key of that Secret that holds the kubeconfig
  # Objects to make in the tenant, each once: a list of objects or of YAML texts, or one text, as from --set-file.
  manifests: []

# Instead of one tenant, serve all whose kubeconfigs are in labelled Secrets in the release's namespace.
# The chart then runs no control plane and no DNS.
fleet:
  enabled: false
  selector: podferry.io/fleet=default  # the Secrets' labels, as for kubectl --selector
  key: kubeconfig  # the key of each Secret that holds the kubeconfig
  # Where the tenants' pods run. Each must exist, and gets podferry's rights, `quota`, `limitRange` and `networkPolicy`.
  hostNamespaces: []
  # For a tenant's release: NAMESPACE/RELEASE of the fleet that is to serve it, with that fleet's `selector` and `key` above.
  # The chart then runs a control plane, and no podferry.
  join: ""

replicas: 2  # how many pods of podferry run
resources:  # for podferry's container
  requests: {cpu: 20m, memory: 64Mi}
  limits: {cpu: "2", memory: 512Mi}  # compiling a policy in Python or TypeScript needs some 360Mi of it
logFormat: text  # how podferry writes its log
podLabels: {}  # for podferry's pods
affinity: {}  # for podferry's pods
topologySpreadConstraints: []  # for podferry's pods, by default over nodes; a missing labelSelector is filled in
extraEnv: []  # for podferry's container
extraVolumes: []  # for podferry's pods
extraVolumeMounts: []  # for podferry's container

nodeSelector: {}  # for podferry's and the control plane's pods
tolerations: []  # for podferry's and the control plane's pods
podAnnotations: {}  # for podferry's and the control plane's pods
priorityClassName: ""  # for podferry's and the control plane's pods
podSecurityContext:  # for the chart's own pods; on OpenShift an ID of 65532 is left out, for the host to assign
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

nodes:
  mode: single  # which Nodes the tenant sees: single, on-demand or mirror
  # Outside single mode each node takes a port of podferry's Service, so this is how many the tenant can see.
  max: 64

# Further keys of podferry's config file, such as guard, sync, labels or nodes.selector.
config: {}

# The chain is `before`, `defaults`, `after`. An entry of `before` or `after` is written as in the config file. Its `use`
# can be `NAME.wasm` for one of `files`, `configmap://NAME/KEY` in this namespace, or `oci://REGISTRY/NAME@sha256:…`.
policies:
  before: []  # entries that see the tenant's names
  # A member takes `enabled: false`, `settings`, `allow`, or a `use` that replaces it.
  defaults:
    metadata: {}
    references: {}
    field-paths: {}
    service-links: {}
    tokens: {}
    network: {}
    scheduling: {}
    pin-node: {}
    status: {}
    config-maps: {}
    secrets: {}
    services: {}
    endpoint-slices: {}
    claims: {}
    ingresses: {}
    priority-classes: {}
    network-policies: {}
    disruption-budgets: {}
    # From here on they shape what comes from the host, and stand outside that order: messages last, the others first.
    nodes: {}
    classes: {}
    events: {}
    stand-ins: {}
    shown: {}
    messages: {}
  after: []  # entries that see host names
  # Each becomes NAME.wasm: --set-file policies.files.NAME=<(base64 <FILE)
  files: {}

# podferry gets a Role for the kinds that are synced. Each of these adds to a ClusterRole.
rbac:
  readNodes: false  # real capacity and node details; mirror mode implies it
  nodeStats: false  # each pod's statistics, straight from the host's kubelets
  storageClasses: false  # show the host's in the tenant
  priorityClasses: false  # copy the tenant's
  policyReports: true  # write the findings of shadows, where the host has that kind
  # The kinds of built-in policies and of config.show get their rights by themselves. Tell of one here if its plural
  # or its scope is not what its name suggests: {example.com/v1/Index: {plural: indices, scope: Cluster}}
  resources: {}
  extraRules: []  # further rules of the Role, for the kinds that your own policies use
  extraClusterRules: []  # further rules of the ClusterRole

controlPlane:
  replicas: 1  # or 3, to survive the loss of a node; there is no way back to 1
  # Of Kubernetes: one minor version at a time, and never down. By default a tenant keeps the one that it has.
  version: ""
  # For a new tenant; `podferry create` sets it to the host's. A tool that renders without a cluster always gets it,
  # so this default never changes.
  initialVersion: v1.34.3
  registry: registry.k8s.io  # where the images of Kubernetes, etcd and CoreDNS come from
  serviceCIDR: ""  # the tenant's first Service range; by default it is the host's
  apiServer:
    image: ""  # by default REGISTRY/kube-apiserver:VERSION, and likewise for the other programs
    extraArgs: []  # each as --name=value; it replaces the chart's flag of that name
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {cpu: "4", memory: 2Gi}
  oidc:
    issuerURL: ""  # set it and clientID to let this provider's users in
    clientID: ""
    usernameClaim: ""  # by default the claim sub
    usernamePrefix: "oidc:"
    groupsClaim: groups
    groupsPrefix: "oidc:"
    ca: ""  # in PEM, for a provider with a private authority
  controllerManager:
    image: ""
    extraArgs: []
    resources:
      requests: {cpu: 20m, memory: 64Mi}
      limits: {cpu: "2", memory: 1Gi}
  # Runs in mirror mode only.
  scheduler:
    image: ""
    extraArgs: []
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {cpu: "2", memory: 512Mi}
  etcd:
    image: ""
    version: 3.6.5-0  # 3.4 would not restart after a crash, as it leaves its socket in the way
    extraArgs: []
    resources:
      requests: {cpu: 20m, memory: 64Mi}
      limits: {cpu: "2", memory: 1Gi}
    # An etcd that you have, in place of the chart's.
    external:
      endpoints: []  # such as https://etcd.example.com:2379
      secretName: ""  # with ca.crt, tls.crt and tls.key
      prefix: ""  # by default /podferry/NAMESPACE/RELEASE
  persistence:
    enabled: true  # false: the tenant is lost with its pod, and what it left on the host waits for `podferry adopt`
    size: 5Gi  # of each of etcd's claims
    storageClassName: ""  # by default the host's default class
  podLabels: {}  # for the control plane's pods
  affinity: {}  # for the control plane's pods
  topologySpreadConstraints: []  # for the control plane's pods
  extraEnv: []  # for the API server's container
  extraVolumes: []  # such as for files that extraArgs name
  extraVolumeMounts: []  # for the API server's container

snapshots:
  schedule: ""  # as for a CronJob, such as "0 3 * * *"
  timeZone: Etc/UTC  # of the schedule
  location: ""  # written as s3://BUCKET/FOLDER
  keep: 7  # how many of the tenant's snapshots stay
  # A Secret of variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT_URL,
  # and PODFERRY_SNAPSHOT_PASSPHRASE unless there are recipients.
  secretName: ""
  recipients: []  # public keys of age's
  encrypted: true  # false lets whoever reads a snapshot have the tenant's keys
  extraEnv: []  # for the container that takes snapshots
  serviceAccountAnnotations: {}  # such as a role for the store

# A sleeping tenant has no control plane and no pods. A user's request wakes it, and so does `podferry wake`.
sleep:
  afterIdle: ""  # such as 2h or 1h30m: sleep after this long without a user's request
  schedule:
    sleep: ""  # as for a CronJob, such as "0 20 * * 1-5"
    wake: ""  # written in the same way
    timeZone: UTC
  ignoredUsers: []  # users whose requests neither keep the tenant awake nor wake it
  ignoredUserAgents: []  # the same for user agents, by their start, such as argocd-

# The tenant's audit log, as lines of JSON in the log of the container kube-apiserver.
audit:
  enabled: false
  level: Metadata  # how much of a request is logged; Secrets, ConfigMaps and tokens stay at Metadata
  rules: []  # rules of an audit policy, which come before the chart's

dns:
  enabled: true  # whether CoreDNS is deployed in the tenant
  stubZones: {}  # other DNS servers for some domains, such as {corp.example.com: [10.0.0.53]}
  image: ""  # by default REGISTRY/coredns/coredns:VERSION
  version: v1.12.1
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {cpu: "1", memory: 170Mi}

# How people reach the tenant's API, beside `podferry connect`.
expose:
  type: ClusterIP  # the type of the API server's Service
  nodePort: 0  # 0 lets the host choose
  annotations: {}  # for that Service
  extraNames: []  # further names and addresses for the API server's certificate
  url: ""  # the server in the kubeconfig for outside use; by default the Ingress's host or the load balancer
  ingress:
    host: ""  # set it to get an Ingress; its controller must pass TLS through
    className: ""
    annotations:
      nginx.ingress.kubernetes.io/ssl-passthrough: "true"
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS

# The Secret RELEASE-kubeconfig.
kubeconfigSecret:
  argoCDNamespace: ""  # makes the tenant a cluster of the Argo CD there, by a Secret that has the two keys below too
  labels: {}
  annotations: {}

# A ResourceQuota's `hard`, such as {pods: 50, requests.cpu: 10}. The chart's own pods, Services and claim
# do not count.
quota: {}
# A LimitRange's item for containers, such as {defaultRequest: {cpu: 50m, memory: 64Mi}}. Its bounds spare the chart's own pods.
limitRange: {}
networkPolicy:
  # The tenant's pods reach each other, their API server and kubelets, DNS servers and `egress`, and nothing else.
  # Published ports, shown Services and mapped identities work through it. The tenant's API server is fenced in the same way.
  enabled: true
  # Rules of a NetworkPolicy, for what else they may reach. By default that is the internet: no private, shared, link-local
  # or reserved address, nor Azure's platform, nor config.guard.hostRanges.
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.0.0.0/24,
              192.168.0.0/16, 198.18.0.0/15, 240.0.0.0/4]
  ingress: []  # such as a rule for the host's Prometheus
  # The egress rule by which the control plane's pod reaches the host's API server. By default: its usual ports, anywhere.
  hostApiServer: {}

serviceMonitor:
  enabled: false  # makes monitors for the Prometheus operator, of podferry and of etcd
  labels: {}  # for those monitors

# Alerts on this release's podferry, for the Prometheus operator.
prometheusRule:
  enabled: false  # needs serviceMonitor.enabled
  labels: {}  # for the PrometheusRule, such as those that your Prometheus selects rules by
  alertLabels: {}  # for every alert, such as {team: platform}
  disabledAlerts: []  # the names of alerts to leave out

# A dashboard in a ConfigMap, for Grafana's sidecar. It can show every release, so one release's is enough.
grafanaDashboard:
  enabled: false
  namespace: ""  # of the ConfigMap; by default the release's
  labels: {}  # those that the sidecar looks for; by default {grafana_dashboard: "1"}
  annotations: {}  # for the ConfigMap, such as one that names a folder
