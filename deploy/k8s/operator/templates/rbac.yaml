{{- $helm := .Values.helmNamespaces }}
{{- if not (or $helm .Values.namespaces) }}{{ $helm = list .Release.Namespace }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ quote .Release.Name }}, annotations: {{ toJson .Values.serviceAccountAnnotations }}}
{{- range concat .Values.namespaces $helm | uniq }}
{{- $name := printf "%s-%s" $.Release.Namespace $.Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ quote . }}}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- if $.Values.jobs }}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, create]}
  {{- end }}
  {{- if or $.Values.jobs (get ($.Values.limits | default dict) "logs") }}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  {{- end }}
  {{- if has . $helm }}
  {{- range concat $.Values.helmResources $.Values.extraHelmResources }}
  - {{ set (deepCopy .) "verbs" (list "get" "list" "watch" "create" "update" "patch" "delete") | toJson }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ quote $.Release.Name }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
