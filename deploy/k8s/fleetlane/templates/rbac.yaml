{{- range concat .Values.operator.namespaces .Values.operator.helmNamespaces | uniq }}
{{- if eq (toString .) $.Release.Namespace }}
  {{- fail "operator.namespaces or operator.helmNamespaces holds the control plane's own, where the operator could take the approver's key; install it in a namespace of its own" }}
{{- end }}
{{- $name := printf "%s-%s-operator" $.Release.Namespace $.Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ quote . }}}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
  # To see that new containers keep running, and to say why a rollout stalls.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- if $.Values.operator.jobs }}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, create]}
  {{- end }}
  {{- if or $.Values.operator.jobs $.Values.operator.logs }}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  {{- end }}
  {{- if has . $.Values.operator.helmNamespaces }}
  {{- range concat $.Values.operator.helmResources $.Values.operator.extraHelmResources }}
  - {{ set (deepCopy .) "verbs" (list "get" "list" "watch" "create" "update" "patch" "delete") | toJson }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $.Release.Name }}-operator, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
