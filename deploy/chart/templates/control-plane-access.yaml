{{- if include "podferry.hasControlPlane" . -}}
{{- $name := include "podferry.name" . -}}
{{ include "podferry.account" (list . "control-plane" (include "podferry.controlPlaneRules" .) "" dict) }}
---
# These two are filled in the cluster, so no key is ever in a rendered chart, and an upgrade leaves them alone.
apiVersion: v1
kind: Secret
metadata:
  {{- include "podferry.metadata" (list . "keys") | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "podferry.metadata" (list . "kubeconfig") | nindent 2 }}
    {{- with .Values.kubeconfigSecret.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations: {{ toJson .Values.kubeconfigSecret.annotations }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "podferry.metadata" (list . "api") | nindent 2 }}
  annotations: {{ toJson .Values.expose.annotations }}
spec:
  type: {{ .Values.expose.type }}
  selector:
    {{- include "podferry.selector" (list . "control-plane") | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: 6443
      {{- with .Values.expose.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- if .Values.expose.ingress.host }}
{{- $ingress := .Values.expose.ingress }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "podferry.metadata" (list . "api") | nindent 2 }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}-api, port: {name: https}}}}
{{- end }}
{{- end }}
