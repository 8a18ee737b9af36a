{{- with .Values.elsewhere }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: archive, namespace: {{ . }}}
spec:
  replicas: 0
  serviceName: archive
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: archive}}
  template:
    metadata: {labels: {app: archive}}
    spec:
      containers: [{ {{- include "container" $ }}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Secret
metadata:
  name: key
  annotations: {helm.sh/hook: "pre-install,pre-delete"}
{{- end }}
