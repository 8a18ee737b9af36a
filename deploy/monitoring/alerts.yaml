# Prometheus rules. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: fleetlane
    rules:
      - alert: FleetlaneServiceDown
        expr: up{job=~".*fleetlane.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer; read its log"}
      - alert: FleetlaneNoReplicaServes
        expr: max by (name) (fleetlane_serving) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica of {{ $labels.name }} has its ledger; check the database"}
      - alert: FleetlaneHooksFailing
        expr: sum(rate(fleetlane_hook_requests_total{status=~"5.."}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Deliveries are turned away; check the inbox, its disk and its keys"}
      - alert: FleetlaneInternalErrors
        expr: sum by (method) (rate(fleetlane_rpc_total{code="Internal"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.method }} fails; the service's log has the cause"}
      - alert: FleetlaneCertificateExpiring
        expr: fleetlane_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.name }} expires within two weeks; renew it"}
      - alert: FleetlaneConfigBroken
        expr: max by (file) (fleetlane_config_broken) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "An edit to {{ $labels.file }} is not in force; run fleetlane status"}
      - alert: FleetlaneSweepFailing
        expr: fleetlane_sweep_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Old {{ $labels.what }} are not being removed; check the disk"}
      - alert: FleetlaneActionFailed
        expr: sum(increase(fleetlane_action_transitions_total{state="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "An action failed; run fleetlane actions --state Failed"}
      - alert: FleetlaneApprovalsWaiting
        expr: max(fleetlane_actions_open{state="awaiting_approval"}) > 0
        for: 24h
        labels: {severity: info}
        annotations: {summary: "Approvals have been waiting for a day"}
      - alert: FleetlaneInstallsDown
        expr: max(fleetlane_deployments{which="down"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} installs are down; run fleetlane installs"}
      - alert: FleetlaneInstancesSilent
        expr: max(fleetlane_deployments{which="silent"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} installs are silent; run fleetlane installs"}
      - alert: FleetlaneEventsRefused
        expr: sum by (cause) (increase(fleetlane_events_total{disposition="refused", cause=~"wrong-key|no-record|malformed|other-repository"}[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "Events are refused as {{ $labels.cause }}; run fleetlane refusals"}
      - alert: FleetlaneChannelFailing
        expr: max by (name) (fleetlane_channel_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The channel {{ $labels.name }} may be missing tags; run fleetlane status"}
      - alert: FleetlaneReviewOverdue
        expr: max(fleetlane_reviews{which="overdue"}) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} uses of break-glass have not been reviewed; run fleetlane reviews"}
