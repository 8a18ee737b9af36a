{{- if .Values.hooks }}
{{- range list "pre-install" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ . }}-{{ randAlpha 6 | lower }}
  annotations: {helm.sh/hook: {{ . }}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{ {{- include "container" $ }}, command: [sleep, "1"]}]
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: setup
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1"}
{{- end }}
