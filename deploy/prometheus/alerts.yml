# Alerts for a scrape job named nicd.
groups:
  - name: nicd
    rules:
      - alert: NicdDown
        expr: up{job="nicd"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: nicd does not answer; read its log.
      - alert: NicdInterfaceDown
        expr: nicd_interface_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An interface is down; nicctl list-interfaces says why.
      - alert: NicdFlowDown
        expr: nicd_flow_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A flow is down; nicctl list-flows says why.
      - alert: NicdPortDropping
        expr: increase(nicd_interface_dropped_port_packets_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The port discards frames; check its PCIe link and the offered load.
      - alert: NicdCardOutOfBuffers
        expr: increase(nicd_interface_dropped_out_of_buffer_packets_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A poller is late; give it a core of its own, or add queues.
      - alert: NicdLinkFlapped
        expr: increase(nicd_interface_link_downs_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The link went down; check the cable and the switch.
      - alert: NicdQueueReset
        expr: increase(nicd_queue_resets_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A queue was reset, with a loss that nobody can count; read nicd's log.
      - alert: NicdFlowLosingPackets
        expr: increase(nicd_flow_dropped_packets_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A flow or one of its readers, perhaps gone by now, lost packets; see nicctl stats.
      - alert: NicdQueueOverrun
        expr: increase(nicd_queue_overruns_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Packets were dropped before a queue, and its share cannot be told.
      - alert: NicdReceiveErrors
        expr: increase(nicd_queue_dropped_error_packets_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Packets arrive with errors; check the MTU.
      - alert: NicdReaderRingFull
        expr: increase(nicd_reader_dropped_ring_packets_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A reader is too slow, and loses packets to a full ring.
      - alert: NicdReaderOverQuota
        expr: increase(nicd_reader_dropped_quota_packets_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A reader holds its whole quota; release sooner, or enlarge the buffer.
      - alert: NicdPollerSaturated
        expr: rate(nicd_poller_busy_seconds_total[5m]) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A poller is over 90% busy; add cores and queues.
