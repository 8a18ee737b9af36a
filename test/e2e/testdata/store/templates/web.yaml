apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {checksum: {{ sha256sum .Values.password | quote }}}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - { {{- include "container" . }}, envFrom: [{secretRef: {name: store}}], env: [{name: SEATS, value: {{ quote .Values.seats }}}]}
---
apiVersion: v1
kind: Secret
metadata: {name: store}
stringData: {PASSWORD: {{ quote .Values.password }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: store}
