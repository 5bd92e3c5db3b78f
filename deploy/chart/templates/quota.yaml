{{- /* A quota with a scope can count only what pods use, so the rest gets a quota of its own. */ -}}
{{- $ofPods := dict -}}
{{- $ofObjects := dict -}}
{{- range $resource, $amount := .Values.quota -}}
  {{- $isOfPods := regexMatch "^(pods|count/pods|cpu|memory|ephemeral-storage|hugepages-.*|(requests|limits)\\..*)$" $resource -}}
  {{- $_ := set (ternary $ofPods $ofObjects (and $isOfPods (ne $resource "requests.storage"))) $resource $amount -}}
{{- end -}}
{{- $isFleet := include "podferry.isFleet" . -}}
{{- if and (include "podferry.priorityClass" .) (not .Values.priorityClassName) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "podferry.globalName" . }}
value: 0
description: Keeps the control plane of a podferry tenant out of that tenant's quota.
{{- end }}
{{- range $namespace := include "podferry.hostNamespaces" . | fromJsonArray }}
{{- with $ofPods }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "podferry.metadataIn" (list $ "pods" $namespace) | nindent 2 }}
spec:
  hard: {{ toJson . }}
  {{- if not $isFleet }}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: NotIn, values: [{{ include "podferry.priorityClass" $ | quote }}]}
  {{- end }}
{{- end }}
{{- with $ofObjects }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "podferry.metadataIn" (list $ "objects" $namespace) | nindent 2 }}
spec:
  hard: {{ toJson . }}
{{- end }}
{{- with $.Values.limitRange }}
---
apiVersion: v1
kind: LimitRange
metadata:
  {{- include "podferry.metadataIn" (list $ "containers" $namespace) | nindent 2 }}
spec:
  limits: [{{ merge (dict "type" "Container") . | toJson }}]
{{- end }}
{{- end }}
