{{- $helm := .Values.helmNamespaces }}
{{- if not (or $helm .Values.namespaces) }}{{ $helm = list .Release.Namespace }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ quote .Release.Name }}, annotations: {{ toJson .Values.serviceAccountAnnotations }}}
{{- $scopes := concat .Values.namespaces $helm | uniq }}
{{- /* The empty name stands for the whole cluster. */}}
{{- if .Values.wholeCluster }}{{ $scopes = list "" }}{{ $helm = $scopes }}{{ end }}
{{- range $scopes }}
{{- $role := ternary "ClusterRole" "Role" $.Values.wholeCluster }}
{{- $name := printf "%s-%s" $.Release.Namespace $.Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata: {name: {{ $name }}{{ with . }}, namespace: {{ quote . }}{{ end }}}
rules:
  {{- if $.Values.wholeCluster }}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create]}
  {{- end }}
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
kind: {{ $role }}Binding
metadata: {name: {{ $name }}{{ with . }}, namespace: {{ quote . }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ quote $.Release.Name }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
