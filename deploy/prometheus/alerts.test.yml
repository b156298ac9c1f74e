# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [recording.yml, alerts.yml]
evaluation_interval: 30s

tests:
  - name: a healthy fabric, with a drained link, a brief fault and old errors, fires nothing
    interval: 30s
    input_series:
      - {series: 'ddcos_controller_leader{instance="a"}', values: 1+0x40}
      - {series: 'ddcos_controller_leader{instance="b"}', values: 0+0x40}
      - {series: 'ddcos_controller_store_up{instance="a"}', values: 1+0x40}
      - {series: 'ddcos_rollout_lagging_boxes{instance="a"}', values: 0+0x40}
      - {series: 'up{job="ddcos-controller", instance="a"}', values: 1+0x40}
      - {series: 'up{job="ddcos-box", box="ncp-1-1"}', values: 1+0x40}
      - {series: 'ddcos_fabric_link_up{box="ncp-1-1", port="fab2"}', values: 0+0x40}
      - {series: 'ddcos_alarm_active{kind="link-down", resource="ncp-1-1:fab1"}', values: 1 1 1 stale}
      - {series: 'ddcos_fabric_link_crc_errors_total{box="ncp-1-1", port="fab1"}', values: 0 90+0x9 0+0x30}
      - {series: 'ddcos_voq_drops_total{box="ncp-1-1", class="0"}', values: 7+0x40}
      - {series: 'ddcos_pfc_pause_seconds_total{box="ncp-1-1", port="eth1", direction="sent"}', values: 0+15x40}
      - {series: 'ddcos_pfc_pause_seconds_total{box="ncp-1-1", port="eth1", direction="received"}', values: 0+1x40}
      - {series: 'ddcos_table_used_entries{box="ncp-1-1", table="voqs"}', values: 99+0x40}
      - {series: 'ddcos_table_limit_entries{box="ncp-1-1", table="voqs"}', values: 100+0x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: a dead NCF is one alert, however many replicas and links see it
    interval: 30s
    input_series:
      - {series: 'ddcos_controller_leader{instance="a"}', values: 1+0x20}
      - {series: 'ddcos_alarm_active{instance="a", kind="box-down", resource="ncf-1-2"}', values: 1+0x20}
      - {series: 'ddcos_alarm_active{instance="b", kind="box-down", resource="ncf-1-2"}', values: 1+0x20}
      - {series: 'ddcos_box_up{instance="a", box="ncf-1-2"}', values: 0+0x20}
      - {series: 'up{job="ddcos-box", box="ncf-1-2"}', values: 0+0x20}
      - {series: 'ddcos_fabric_link_up{box="ncp-1-1", port="fab2"}', values: 0+0x20}
      - {series: 'ddcos_fabric_link_up{box="ncp-1-2", port="fab2"}', values: 0+0x20}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 10m, exp_samples: [{labels: "{}", value: 1}]}
    alert_rule_test:
      - alertname: DdcosBoxDown
        eval_time: 0s
        exp_alerts:
          - exp_labels: {severity: critical, kind: box-down, resource: ncf-1-2}
            exp_annotations: {summary: "ncf-1-2 carries no traffic. Check its power, then its cables."}

  - name: each alarm fires exactly one alert
    interval: 30s
    input_series:
      - {series: 'ddcos_controller_leader{instance="a"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="low-capacity", resource="ncp-1-1"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="pfc-storm", resource="ncp-1-2:eth4"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="table-full", resource="ncp-1-3"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="management-down", resource="ncp-1-4"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="fan-failed", resource="ncf-1-1"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="link-down", resource="ncp-1-1:fab3"}', values: 1 1 stale}
      - {series: 'ddcos_alarm_active{kind="link-flapping", resource="ncp-1-1:fab3"}', values: _ _ 1+0x8}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 5m, exp_samples: [{labels: "{}", value: 6}]}
    alert_rule_test:
      - alertname: DdcosLowCapacity
        eval_time: 0s
        exp_alerts:
          - exp_labels: {severity: critical, resource: ncp-1-1}
            exp_annotations: {summary: ncp-1-1 has fewer fabric links than min-capacity. See ddcos status.}
      - alertname: DdcosPfcStorm
        eval_time: 0s
        exp_alerts:
          - exp_labels: {severity: critical, resource: "ncp-1-2:eth4"}
            exp_annotations: {summary: "The host on ncp-1-2:eth4 never stops pausing, so its packets are dropped."}
      - alertname: DdcosChipFault
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, kind: table-full, resource: ncp-1-3}
            exp_annotations: {summary: ncp-1-3 may be losing traffic (table-full). Run ddcos verify.}
      - alertname: DdcosBoxUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, kind: management-down, resource: ncp-1-4}
            exp_annotations: {summary: "ncp-1-4 does not answer (management-down), but may still forward."}
      - {alertname: DdcosLinkOutOfService, eval_time: 90s, exp_alerts: []}
      - alertname: DdcosLinkOutOfService
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, resource: "ncp-1-1:fab3"}
            exp_annotations: {summary: "The cable at ncp-1-1:fab3 is faulty. ddcos show links says why."}
      - alertname: DdcosAlarm
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, kind: fan-failed, resource: ncf-1-1}
            exp_annotations: {summary: ncf-1-1 has the alarm fan-failed. See ddcos show alarms.}

  - name: hosts, loss, history and certificates fire once each, and with the server's name
    interval: 30s
    input_series:
      - {series: 'ddcos_controller_leader{instance="a"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{instance="a", kind="host-port-down", resource="ncp-1-1:eth1", host="gpu-001", nic="nic0"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{instance="b", kind="host-port-down", resource="ncp-1-1:eth1", host="gpu-001", nic="nic0"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="host-miscabled", resource="ncp-1-1:eth2", host="gpu-002"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="packet-loss", resource="ncf-1-1"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{instance="a", kind="store-failing", resource="history"}', values: 1+0x10}
      - {series: 'ddcos_alarm_active{kind="certificate-expiring", resource="ncp-1-4"}', values: 1+0x10}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 5m, exp_samples: [{labels: "{}", value: 5}]}
    alert_rule_test:
      - alertname: DdcosHostPortDown
        eval_time: 0s
        exp_alerts:
          - exp_labels: {severity: critical, resource: "ncp-1-1:eth1", host: gpu-001, nic: nic0}
            exp_annotations: {summary: "gpu-001 (nic0) has no carrier at ncp-1-1:eth1. See ddcos status."}
      - alertname: DdcosHostMiscabled
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, resource: "ncp-1-1:eth2", host: gpu-002}
            exp_annotations: {summary: "The wrong host is on ncp-1-1:eth2. ddcos status gives the exchange to make."}
      - alertname: DdcosPacketLoss
        eval_time: 0s
        exp_alerts:
          - exp_labels: {severity: critical, resource: ncf-1-1}
            exp_annotations: {summary: The fabric loses traffic at ncf-1-1. Run ddcos diagnose.}
      - alertname: DdcosHistoryFailing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The controller at a has lost history. ddcos status says why.}
      - alertname: DdcosCertificateExpiring
        eval_time: 0s
        exp_alerts:
          - exp_labels: {severity: warning, resource: ncp-1-4}
            exp_annotations: {summary: A certificate of ncp-1-4 ends within 30 days. ddcos status says what to do.}

  - name: the links of a cage share an alert and an optic
    interval: 15s
    input_series:
      - {series: 'ddcos_fabric_link_crc_errors_total{box="ncp-1-1", port="fab7.1"}', values: 0+3x60}
      - {series: 'ddcos_fabric_link_crc_errors_total{box="ncp-1-1", port="fab7.2"}', values: 0+3x60}
      - {series: 'ddcos_fabric_link_up{box="ncp-1-1", port="fab7.3"}', values: 1+0x60}
      - {series: 'ddcos_fabric_link_up{box="ncp-1-1", port="fab7.4"}', values: 1+0x60}
      - {series: 'ddcos_optic_receive_power_dbm{box="ncp-1-1", port="fab7"}', values: -40+0x60}
      - {series: 'ddcos_optic_lane_receive_power_dbm{box="ncp-1-1", port="fab7", lane="3"}', values: -2+0x60}
      - {series: 'ddcos_optic_lane_receive_power_dbm{box="ncp-1-1", port="fab7", lane="4"}', values: -6+0x60}
      - {series: 'ddcos_optic_lane_receive_power_dbm{box="ncp-1-1", port="fab7", lane="5"}', values: -40+0x60}
    alert_rule_test:
      - alertname: DdcosLinkErrors
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, box: ncp-1-1, port: fab7}
            exp_annotations: {summary: "ncp-1-1:fab7 keeps losing cells to CRC errors. Clean the fibre."}
    promql_expr_test:
      - expr: sum by (port) (link:ddcos_optic_receive_power_dbm:bottom20)
        eval_time: 7m
        exp_samples: [{labels: '{port="fab7"}', value: -6}]

  - name: counters that keep growing fire
    interval: 15s
    input_series:
      - {series: 'ddcos_fabric_link_crc_errors_total{box="ncp-1-1", port="fab1"}', values: 0+3x60}
      - {series: 'ddcos_pfc_pause_seconds_total{box="ncp-1-1", port="eth1", class="3", direction="received"}', values: 0+6x60}
      - {series: 'ddcos_voq_drops_total{box="ncp-1-1", class="3"}', values: 0+50x60}
      - {series: 'ddcos_table_used_entries{box="ncp-1-1", table="routes"}', values: 95+0x60}
      - {series: 'ddcos_table_limit_entries{box="ncp-1-1", table="routes"}', values: 100+0x60}
    alert_rule_test:
      - alertname: DdcosLinkErrors
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, box: ncp-1-1, port: fab1}
            exp_annotations: {summary: "ncp-1-1:fab1 keeps losing cells to CRC errors. Clean the fibre."}
      - alertname: DdcosPortPaused
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, box: ncp-1-1, port: eth1, direction: received}
            exp_annotations: {summary: "The host on ncp-1-1:eth1 pauses it 40% of the time."}
      - alertname: DdcosVoqDrops
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, box: ncp-1-1, class: "3"}
            exp_annotations: {summary: ncp-1-1 keeps dropping packets of class 3. Run ddcos diagnose.}
      - alertname: DdcosTableNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, box: ncp-1-1, table: routes}
            exp_annotations: {summary: The routes table of ncp-1-1 is 95% full.}

  - name: failures of the control plane and of the monitoring itself fire
    interval: 30s
    input_series:
      - {series: 'up{job="ddcos-controller", instance="a"}', values: 0+0x40}
      - {series: 'ddcos_controller_leader{instance="b"}', values: 0+0x40}
      - {series: 'ddcos_controller_store_up{instance="b"}', values: 0+0x40}
      - {series: 'ddcos_rollout_lagging_boxes{instance="b"}', values: 3+0x40}
      - {series: 'up{job="ddcos-box", box="ncp-1-1"}', values: 0+0x40}
      - {series: 'up{job="ddcos-box", box="ncp-1-2"}', values: 0+0x40}
      - {series: 'ddcos_box_up{box="ncp-1-1"}', values: 1+0x40}
    alert_rule_test:
      - alertname: DdcosNoLeader
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No controller leads. The fabric forwards, but cannot be changed."}
      - alertname: DdcosControllerDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: ddcos-controller, instance: a}
            exp_annotations: {summary: "The controller at a does not answer, or refuses the token."}
      - alertname: DdcosStoreUnreachable
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: The controller at b cannot use its store. ddcos status says why.}
      - alertname: DdcosBoxesLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Boxes behind the current revision: 3. ddcos status names them."}
      - alertname: DdcosScrapeFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Boxes that Prometheus cannot scrape: 2. Check its password and its route."}

  - name: routers that fail each fire one alert
    interval: 30s
    input_series:
      - {series: 'ddcos_controller_leader{instance="a"}', values: 1+0x20}
      - {series: 'ddcos_alarm_active{kind="bgp-down", resource="ncp-1-3:eth36"}', values: 1+0x20}
      - {series: 'ddcos_alarm_active{kind="next-hop-down", resource="ncp-1-2:eth1"}', values: 1+0x20}
      - {series: 'ddcos_bgp_session_losses_total{box="ncp-1-4", port="eth36", peer="192.0.2.2"}', values: 0+1x20}
      - {series: 'ddcos_bgp_session_losses_total{box="ncp-1-3", port="eth36", peer="192.0.2.0"}', values: 0 1+0x19}
      - {series: 'ddcos_bgp_received_prefixes{box="ncp-1-4", port="eth36", peer="192.0.2.2"}', values: 95+0x20}
      - {series: 'ddcos_bgp_limit_prefixes{box="ncp-1-4", port="eth36", peer="192.0.2.2"}', values: 100+0x20}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 6m, exp_samples: [{labels: "{}", value: 4}]}
    alert_rule_test:
      - alertname: DdcosBgpDown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, resource: "ncp-1-3:eth36"}
            exp_annotations: {summary: "A BGP session on ncp-1-3:eth36 is down. ddcos show bgp says why."}
      - alertname: DdcosNextHopDown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, resource: "ncp-1-2:eth1"}
            exp_annotations: {summary: "A next hop on ncp-1-2:eth1 has carrier, but does not answer."}
      - alertname: DdcosBgpFlapping
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, box: ncp-1-4, port: eth36, peer: 192.0.2.2}
            exp_annotations: {summary: "The BGP session with 192.0.2.2 on ncp-1-4:eth36 keeps ending."}
      - alertname: DdcosBgpNearLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, box: ncp-1-4, port: eth36, peer: 192.0.2.2}
            exp_annotations:
              summary: "192.0.2.2 on ncp-1-4:eth36 sends 95% of max-prefixes. Past that, its session is closed."
