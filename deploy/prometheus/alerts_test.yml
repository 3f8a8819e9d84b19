# Each alert fires for the instance "bad", and not for "good".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="bad", job="nicd"}', values: 0x20}
      - {series: 'up{instance="good", job="nicd"}', values: 1x20}
    alert_rule_test:
      - alertname: NicdDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, job: nicd}
            exp_annotations:
              summary: nicd does not answer; read its log.
  - interval: 1m
    input_series:
      - {series: 'nicd_interface_up{instance="bad"}', values: 0x20}
      - {series: 'nicd_interface_up{instance="good"}', values: 1x20}
    alert_rule_test:
      - alertname: NicdInterfaceDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: An interface is down; nicctl list-interfaces says why.
  - interval: 1m
    input_series:
      - {series: 'nicd_flow_up{instance="bad"}', values: 0x20}
      - {series: 'nicd_flow_up{instance="good"}', values: 1x20}
    alert_rule_test:
      - alertname: NicdFlowDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: A flow is down; nicctl list-flows says why.
  - interval: 1m
    input_series:
      - {series: 'nicd_interface_dropped_port_packets_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_interface_dropped_port_packets_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdPortDropping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The port discards frames; check its PCIe link and the offered load.
  - interval: 1m
    input_series:
      - {series: 'nicd_interface_dropped_out_of_buffer_packets_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_interface_dropped_out_of_buffer_packets_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdCardOutOfBuffers
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A poller is late; give it a core of its own, or add queues.
  - interval: 1m
    input_series:
      - {series: 'nicd_interface_link_downs_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_interface_link_downs_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdLinkFlapped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The link went down; check the cable and the switch.
  - interval: 1m
    input_series:
      - {series: 'nicd_queue_resets_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_queue_resets_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdQueueReset
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A queue was reset, with a loss that nobody can count; read nicd's log.
  - interval: 1m
    input_series:
      - {series: 'nicd_queue_dropped_error_packets_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_queue_dropped_error_packets_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdReceiveErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: Packets arrive with errors; check the MTU.
  - interval: 1m
    input_series:
      - {series: 'nicd_reader_dropped_ring_packets_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_reader_dropped_ring_packets_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdReaderRingFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A reader is too slow, and loses packets to a full ring.
  - interval: 1m
    input_series:
      - {series: 'nicd_reader_dropped_quota_packets_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_reader_dropped_quota_packets_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdReaderOverQuota
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A reader holds its whole quota; release sooner, or enlarge the buffer.
  - interval: 1m
    input_series:
      - {series: 'nicd_poller_busy_seconds_total{instance="bad"}', values: 0+57x20}
      - {series: 'nicd_poller_busy_seconds_total{instance="good"}', values: 0+30x20}
    alert_rule_test:
      - alertname: NicdPollerSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A poller is over 90% busy; add cores and queues.
  - interval: 1m
    input_series:
      - {series: 'nicd_flow_dropped_packets_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_flow_dropped_packets_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdFlowLosingPackets
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A flow or one of its readers, perhaps gone by now, lost packets; see nicctl stats.
  - interval: 1m
    input_series:
      - {series: 'nicd_queue_overruns_total{instance="bad"}', values: 0+1x20}
      - {series: 'nicd_queue_overruns_total{instance="good"}', values: 9x20}
    alert_rule_test:
      - alertname: NicdQueueOverrun
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: Packets were dropped before a queue, and its share cannot be told.
