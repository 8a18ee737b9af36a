{{- define "container" }}name: main, image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"{{ end }}
