{{- define "server" }}server {{ .Address }}:{{ .Port | add 1 }};{{ end -}}
{{ range $index, $each := nomadService "copy.db" -}}
{{ if and (gt $index 0) (.Tags | contains "copy") }}# another{{ else }}{{ template "server" $each }}{{ end }}
{{ end }}{{/* secrets */}}
{{ with nomadVar "jobs/app" }}{{ printf "%q" .password }} {{ .Keys | join "," | toUpper }}{{ end }}
{{ index (parseJSON `{"a": [1]}`).a 0 }} {{ env "NAME" | regexReplaceAll "\\s" "é" }}
