name: a pod finds the tenant's API server and DNS
policy: builtin:network
input:
  apiVersion: v1
  kind: Pod
  metadata: {name: web}
  spec:
    containers: [{name: main, image: nginx}]
expect:
  changes:
    spec.containers[main].env[KUBERNETES_PORT]: {"name":"KUBERNETES_PORT","value":"tcp://kubernetes.default.svc:443"}
    spec.containers[main].env[KUBERNETES_PORT_443_TCP]: {"name":"KUBERNETES_PORT_443_TCP","value":"tcp://kubernetes.default.svc:443"}
    spec.containers[main].env[KUBERNETES_PORT_443_TCP_ADDR]: {"name":"KUBERNETES_PORT_443_TCP_ADDR","value":"kubernetes.default.svc"}
    spec.containers[main].env[KUBERNETES_PORT_443_TCP_PORT]: {"name":"KUBERNETES_PORT_443_TCP_PORT","value":"443"}
    spec.containers[main].env[KUBERNETES_PORT_443_TCP_PROTO]: {"name":"KUBERNETES_PORT_443_TCP_PROTO","value":"tcp"}
    spec.containers[main].env[KUBERNETES_SERVICE_HOST]: {"name":"KUBERNETES_SERVICE_HOST","value":"kubernetes.default.svc"}
    spec.containers[main].env[KUBERNETES_SERVICE_PORT]: {"name":"KUBERNETES_SERVICE_PORT","value":"443"}
    spec.containers[main].env[KUBERNETES_SERVICE_PORT_HTTPS]: {"name":"KUBERNETES_SERVICE_PORT_HTTPS","value":"443"}
    spec.dnsConfig.nameservers[0]: "192.0.2.10"
    spec.dnsConfig.options[ndots]: {"name":"ndots","value":"5"}
    spec.dnsConfig.searches[0]: "default.svc.cluster.local"
    spec.dnsConfig.searches[1]: "svc.cluster.local"
    spec.dnsConfig.searches[2]: "cluster.local"
    spec.dnsPolicy: "None"
    spec.hostAliases[0]: {"hostnames":["kubernetes","kubernetes.default","kubernetes.default.svc","kubernetes.default.svc.cluster.local"],"ip":"192.0.2.1"}
    spec.hostname: "web"
