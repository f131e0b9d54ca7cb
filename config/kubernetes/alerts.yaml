# For the Prometheus operator.
# Create it in the controller's namespace, with the token that the sidecars are given:
#
#   kubectl create secret generic armtap-token --from-literal=token="$(openssl rand -hex 32)"
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: armtap
spec:
  selector: {}
  podMetricsEndpoints:
    - port: armtap-api
      authorization:
        credentials: { name: armtap-token, key: token }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: armtap
spec:
  groups:
    - name: armtap
      rules:
        - alert: ArmWriteLoop
          expr: armtap_active_findings{severity="error"} > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "{{ $labels.pod }} is in a {{ $labels.rule }} against Azure"
            description: "kubectl -n {{ $labels.namespace }} exec {{ $labels.pod }} -c armtap -- armtap report"
        - alert: ArmtapNotRecording
          expr: armtap_recording == 0 or increase(armtap_gaps_total[1h]) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "Traffic through {{ $labels.pod }} flows, but not all of it is recorded"
        - alert: ArmtapAnalysisFailed
          expr: increase(armtap_analysis_failures_total[1h]) > 0
          labels: { severity: warning }
          annotations:
            summary: "{{ $labels.pod }} has hit a bug in armtap, and may miss a loop"
        - alert: ArmtapCaExpires
          expr: armtap_ca_expiry_timestamp_seconds - time() < 30 * 86400
          labels: { severity: warning }
          annotations:
            summary: "The CA of {{ $labels.pod }} expires within 30 days"
