{{- /* A release that joins a fleet has no podferry, and the fleet's release watches over its tenant. */ -}}
{{- if not (include "podferry.joinsFleet" .) -}}
{{- /* The Prometheus operator names the job after the Service. */ -}}
{{- $job := print (include "podferry.name" .) "-syncer" -}}

{{- if (.Values.prometheusRule).enabled }}
{{- $values := .Values.prometheusRule }}
{{- if not .Values.serviceMonitor.enabled }}
  {{- fail "prometheusRule.enabled: the alerts need the chart's ServiceMonitor; set serviceMonitor.enabled too" }}
{{- end }}
{{- $own := printf "namespace=%q, job=%q" .Release.Namespace $job }}
{{- $group := first (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
{{- $rules := list }}
{{- range $group.rules }}
  {{- if not (has .alert ($values.disabledAlerts | default list)) }}
    {{- $_ := set . "expr" (replace `job="podferry"` $own .expr) }}
    {{- $rules = append $rules (set . "labels" (merge (dict) ($values.alertLabels | default dict) .labels)) }}
  {{- end }}
{{- end }}
{{- $metadata := include "podferry.metadata" (list . "syncer") | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- set $metadata "labels" (merge (dict) ($values.labels | default dict) $metadata.labels) | toYaml | nindent 2 }}
spec:
  {{- dict "groups" (list (set $group "rules" $rules)) | toYaml | nindent 2 }}
{{- end }}

{{- if (.Values.grafanaDashboard).enabled }}
{{- $values := .Values.grafanaDashboard }}
{{- /* The sidecar puts all releases' files in one folder, and Grafana wants each uid and title once. */}}
{{- $name := include "podferry.globalName" . }}
{{- $release := printf "%s/%s" .Release.Namespace .Release.Name }}
{{- $dashboard := .Files.Get "monitoring/dashboard.json" | mustFromJson }}
{{- $_ := set $dashboard "uid" (print "podferry-" (sha256sum $release | trunc 16)) }}
{{- $_ := set $dashboard "title" (print "podferry " $release) }}
{{- range $variable := $dashboard.templating.list }}
  {{- with get (dict "namespace" $.Release.Namespace "job" $job) $variable.name }}
    {{- $_ := set $variable "current" (dict "text" . "value" .) }}
  {{- end }}
{{- end }}
{{- $labels := $values.labels | default (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ $values.namespace | default .Release.Namespace | quote }}
  labels: {{ merge (dict) $labels (include "podferry.labels" (list . "dashboard") | fromYaml) | toJson }}
  annotations: {{ $values.annotations | default dict | toJson }}
data:
  {{ $name }}.json: |
    {{- toJson $dashboard | nindent 4 }}
{{- end }}
{{- end }}
