{{- if include "podferry.isFleet" . -}}
  {{- if or .Values.tenant.name .Values.tenant.kubeconfigSecret -}}
    {{- fail "fleet.enabled: a fleet's tenants come from Secrets; unset tenant.name and tenant.kubeconfigSecret" -}}
  {{- end -}}
  {{- if has .Release.Namespace .Values.fleet.hostNamespaces -}}
    {{- fail (printf "fleet.hostNamespaces: %s holds every tenant's kubeconfig; run tenants' pods elsewhere" .Release.Namespace) -}}
  {{- end -}}
{{- else if (.Values.fleet).hostNamespaces -}}
  {{- fail "fleet.hostNamespaces is for a fleet; set fleet.enabled too" -}}
{{- end -}}
