# Alert rules for podferry. They expect the job that each selector names, and the target label `namespace`.
# The chart puts its release's own namespace and job in that place.
groups:
  - name: podferry
    rules:
      - alert: PodferryDown
        expr: |
          max by (namespace, job) (up{job="podferry"}) == 0
          or absent(up{job="podferry"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of podferry answers Prometheus. Look at its pods and their logs.
          description: >-
            The job {{ $labels.job }} has no target that is up. If the pods are running, check that Prometheus
            finds them and may reach their metrics port.

      # A replica that stands by is left out, as it can be well while the leader is not.
      - alert: PodferryTenantNotServed
        expr: |
          max by (namespace, job, tenant) (podferry_leader{job="podferry"})
          unless on (namespace, job, tenant) (
            podferry_leader{job="podferry"} == 1
            unless ignoring (severity) podferry_tenant_problems{job="podferry", severity="failure"} > 0
          )
          unless on (namespace, job, tenant) podferry_asleep{job="podferry"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A tenant is not served. Run `podferry check` for it, and look at its API server.
          description: >-
            The tenant {{ $labels.tenant }} has no leader, or its leader reports a failure. Its pods keep running,
            but changes may not reach the host.

      # A rejected config counts as one warning, and has its own alert. So has a tenant that is not served.
      - alert: PodferryTenantDegraded
        expr: |
          max by (namespace, job, tenant) (
            podferry_tenant_problems{job="podferry", severity="warning"}
            > ignoring (severity) podferry_config_rejected{job="podferry"}
          )
          and on (namespace, job, tenant) (
            podferry_leader{job="podferry"} == 1
            unless ignoring (severity) podferry_tenant_problems{job="podferry", severity="failure"} > 0
            or podferry_asleep{job="podferry"} == 1
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A part of a tenant is not served. Run `podferry status` for it, and mend what that lists.
          description: >-
            podferry has a warning for the tenant {{ $labels.tenant }}, such as a kind that it may not list or write.

      - alert: PodferryConfigRejected
        expr: max by (namespace, job, tenant) (podferry_config_rejected{job="podferry"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A new config is not in use. Run `podferry status` for the reason, and correct the config.
          description: >-
            The tenant {{ $labels.tenant }} still has its last good config, which podferry loses when it restarts.

      # The window is shorter than the wait, so that one failure alone does not fire it.
      - alert: PodferryPolicyFailing
        expr: |
          sum by (namespace, job, tenant, policy) (
            rate(podferry_policy_verdicts_total{job="podferry", verdict="failed"}[5m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A policy keeps failing. Run `podferry status` for the error, and fix the policy or roll it back.
          description: >-
            The policy {{ $labels.policy }} gives no verdict on some objects of the tenant {{ $labels.tenant }},
            so these are not synced.

      # Not by tenant, since all of a fleet's tenants share the host.
      - alert: PodferryHostRequestsFailing
        expr: |
          sum by (namespace, job) (rate(podferry_api_requests_total{job="podferry", cluster="host", code=~"0|429|5.."}[5m]))
          / sum by (namespace, job) (rate(podferry_api_requests_total{job="podferry", cluster="host"}[5m]))
          > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Requests to the host fail. Check the host's API server, its webhooks and its flow control.
          description: >-
            {{ $value | humanizePercentage }} of the requests of {{ $labels.job }} get no answer, 429 or a server error.

      # The self-signed certificate is renewed by the next handshake, and a former leader keeps its last figure.
      - alert: PodferryCertificateExpiring
        expr: |
          min by (namespace, job, tenant) (
            podferry_certificate_expiry_timestamp_seconds{job="podferry", certificate="kubelet"}
            and ignoring (certificate) podferry_leader{job="podferry"} == 1
          ) - time() < 7 * 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A kubelet certificate ends within a week. Replace its files, or see in the log why it is not renewed.
          description: >-
            Once it has ended, `kubectl logs` and `exec` can fail in the tenant {{ $labels.tenant }}.
