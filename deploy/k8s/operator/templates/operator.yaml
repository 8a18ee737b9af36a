{{- $dir := "/var/lib/fleetlane" }}
{{- $invitation := required "set invitation to what `fleetlane operator invite` printed" .Values.invitation | nospace }}
{{- /* The invitation is JSON in URL-safe base64 without padding, and names the operator. */}}
{{- $encoded := trimPrefix "fli_" $invitation | replace "-" "+" | replace "_" "/" }}
{{- $padded := print $encoded (repeat (int (mod (sub 4 (mod (len $encoded) 4)) 4)) "=") }}
{{- $name := required "the invitation is not whole; copy all of it" (b64dec $padded | fromJson | default dict).name }}
{{- $labels := dict "app.kubernetes.io/name" "fleetlane-operator" "app.kubernetes.io/instance" .Release.Name }}
{{- $mounts := dict "limits" (dict "configMap" (dict "name" (print .Release.Name "-limits"))) "scratch" (dict "emptyDir" dict) }}
{{- range $path, $map := dict "charts" .Values.chartsConfigMap "commands" .Values.commandsConfigMap "verify" .Values.verifyConfigMap "ca" .Values.extraCaConfigMap }}
  {{- if $map }}{{ $_ := set $mounts $path (dict "configMap" (dict "name" $map "defaultMode" 0550)) }}{{ end }}
{{- end }}
{{- with .Values.registrySecret }}
  {{- $items := list (dict "key" ".dockerconfigjson" "path" "config.json") }}
  {{- $_ := set $mounts "docker" (dict "secret" (dict "secretName" . "defaultMode" 0440 "items" $items)) }}
{{- end }}
{{- with .Values.githubSecret }}{{ $_ := set $mounts "github" (dict "secret" (dict "secretName" . "defaultMode" 0440)) }}{{ end }}
{{- with .Values.connectionsSecret }}{{ $_ := set $mounts "connections" (dict "secret" (dict "secretName" . "defaultMode" 0440)) }}{{ end }}
{{- range $credentials, $secret := .Values.gitSecrets }}
  {{- $_ := set $mounts (print "git/" $credentials) (dict "secret" (dict "secretName" $secret "defaultMode" 0440)) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-invitation}
stringData: {invitation: {{ quote $invitation }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-limits}
{{- $before := lookup "v1" "ConfigMap" .Release.Namespace (print .Release.Name "-limits") | dig "data" "limits.yaml" "{}" }}
{{- if and (ne $before "{}") (not .Values.limits) (not .Values.noLimits) }}
  {{- fail "this operator has limits, and these values have none; set limits again, or noLimits=true to lift them" }}
{{- end }}
{{- $files := deepCopy .Values.files }}
{{- if or .Values.limits .Values.noLimits }}{{ $_ := set $files "limits.yaml" (toJson (.Values.limits | default dict)) }}{{ end }}
data: {{ toJson $files }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: {{ quote .Release.Name }}}
spec: {podSelector: {matchLabels: {{ toJson $labels }}}, policyTypes: [Ingress]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ quote .Release.Name }}, labels: {{ toJson $labels }}}
spec:
  serviceName: {{ quote .Release.Name }}
  selector: {matchLabels: {{ toJson $labels }}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .Values.storage.size }}}}
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {fleetlane.io/invitation: {{ sha256sum $invitation | quote }}}
    spec:
      serviceAccountName: {{ quote .Release.Name }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            - serve
            - {{ quote $name }}
            - {{ print "--connect=" (required "set url to the gateway's" .Values.url) | quote }}
            - --dir={{ $dir }}
            - --config={{ $dir }}/limits
            - --log-format=json
          env:
            - {name: FLEETLANE_INVITE, valueFrom: {secretKeyRef: {name: {{ .Release.Name }}-invitation, key: invitation}}}
            - {name: TMPDIR, value: {{ $dir }}/scratch}
            {{- if $mounts.ca }}
            - {name: FLEETLANE_EXTRA_CA, value: {{ $dir }}/ca/ca.crt}
            {{- end }}
            {{- if $mounts.docker }}
            - {name: DOCKER_CONFIG, value: {{ $dir }}/docker}
            {{- end }}
            {{- range $variable, $value := .Values.env }}
            - {name: {{ quote $variable }}, value: {{ quote $value }}}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: {{ $dir }}/data}
            {{- range $path, $_ := $mounts }}
            - {name: {{ replace "/" "-" $path }}, mountPath: {{ $dir }}/{{ $path }}}
            {{- end }}
      volumes:
        {{- range $path, $source := $mounts }}
        - {{ set $source "name" (replace "/" "-" $path) | toJson }}
        {{- end }}
