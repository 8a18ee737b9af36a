{{/* Each service's port, and the services that call it. */}}
{{- define "fleetlane.services" -}}
gateway: {port: 7480, callers: []}
inbox: {port: 7481, callers: [gateway, router, lane]}
router: {port: 7482, callers: [gateway]}
approver: {port: 7483, callers: [gateway, router]}
operator: {port: 7484, callers: [gateway, router]}
lane: {port: 7485, callers: [gateway, router]}
{{- end }}

{{/* The rest take a list of the root context and a service's name. */}}

{{- define "fleetlane.settings" -}}
{{- $ := first . }}
{{- mergeOverwrite (deepCopy $.Values.defaults) (get $.Values.services (last .) | default dict) | toYaml }}
{{- end }}

{{- define "fleetlane.selector" -}}
app.kubernetes.io/name: fleetlane
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "fleetlane.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
labels: {{- include "fleetlane.selector" . | nindent 2 }}
{{- end }}

{{- define "fleetlane.restricted" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* What a service mounts in its directory, by name there. This alone decides who gets which secret. */}}
{{- define "fleetlane.mounts" -}}
{{- $ := first . }}{{ $name := last . }}{{ $release := $.Release.Name }}
pki:
  projected:
    defaultMode: 0440
    sources:
      - secret:
          name: {{ $release }}-{{ $name }}-tls
          items:
            {{- range list "tls.crt" "tls.key" "ca.crt" }}
            - {key: {{ . }}, path: {{ $name }}/{{ . }}}
            {{- end }}
      {{- if eq $name "approver" }}
      - secret: {name: {{ $release }}-grant-key}
      {{- else if has $name (list "operator" "lane") }}
      - secret: {name: {{ $release }}-grant-pub}
      {{- end }}
{{- $secrets := dict }}
{{- if has $name (list "inbox" "lane") }}
  {{- $secrets = dict "keys" (print $release "-keys") }}
{{- else if eq $name "operator" }}
  {{- $secrets = dict "github" $.Values.operator.githubSecret "connections" $.Values.operator.connectionsSecret "kube" $.Values.operator.kubeconfigSecret }}
{{- else if eq $name "router" }}
  {{- $secrets = dict "notify" $.Values.router.notifySecret }}
{{- else if eq $name "gateway" }}
  {{- $secrets = dict "tls" $.Values.gateway.tlsSecret "sign-in" $.Values.gateway.signInSecret }}
{{- end }}
{{- range $dir, $secret := $secrets }}{{ if $secret }}
{{ $dir }}: {secret: {secretName: {{ quote $secret }}, defaultMode: 0440}}
{{- end }}{{ end }}
{{- if eq $name "operator" }}
{{- with $.Values.operator.registrySecret }}
docker: {secret: {secretName: {{ quote . }}, defaultMode: 0440, items: [{key: .dockerconfigjson, path: config.json}]}}
{{- end }}
{{- range $credentials, $secret := $.Values.operator.gitSecrets }}
git-for-{{ $credentials }}: {secret: {secretName: {{ quote $secret }}, defaultMode: 0440}}
{{- end }}
{{- with $.Values.operator.verifyConfigMap }}
verify: {configMap: {name: {{ quote . }}}}
{{- end }}
{{- with $.Values.operator.chartsConfigMap }}
charts: {configMap: {name: {{ quote . }}}}
{{- end }}
{{- with $.Values.operator.commandsConfigMap }}
commands: {configMap: {name: {{ quote . }}, defaultMode: 0550}}
{{- end }}
{{- end }}
{{- with $.Values.extraCaConfigMap }}
ca: {configMap: {name: {{ quote . }}}}
{{- end }}
{{- if $.Values.git.repository }}
git: {emptyDir: {}}
{{- else }}
config: {configMap: {name: {{ $release }}-config}}
fleet: {configMap: {name: {{ $.Values.recordsConfigMap | default (print $release "-records") | quote }}}}
{{- end }}
{{- end }}
