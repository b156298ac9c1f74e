# Faults are taken from the controller's alarms, which are grouped by root: a dead NCF pages once, not 96
# times, and a drained link not at all. `max by` makes one alert of what every replica says.
groups:
  - name: ddcos-fabric
    rules:
      - alert: DdcosBoxDown
        # No `for`: the controller raises these only when the neighbours see every link dark.
        expr: max by (kind, resource, where) (ddcos_alarm_active{kind=~"box-down|box-isolated"})
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.where $labels.resource }} carries no traffic. Check its power, then its cables."
      - alert: DdcosLowCapacity
        expr: max by (resource, where) (ddcos_alarm_active{kind="low-capacity"})
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.where $labels.resource }} has fewer fabric links than min-capacity. See ddcos status."
      - alert: DdcosPfcStorm
        expr: max by (resource, where, host, nic) (ddcos_alarm_active{kind="pfc-storm"})
        labels: {severity: critical}
        annotations:
          summary: "The host on {{ or $labels.where $labels.resource }} never stops pausing, so its packets are dropped."
      - alert: DdcosHostPortDown
        # One for a NIC, a server, a rail or an NCP. No `for`: the job on it has already stalled.
        expr: max by (resource, where, host, nic) (ddcos_alarm_active{kind="host-port-down"})
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ or $labels.host "A host" }}{{ with $labels.nic }} ({{ . }}){{ end }} has no carrier at
            {{ or $labels.where $labels.resource }}. See ddcos status.
      - alert: DdcosHostMiscabled
        expr: max by (resource, where, host) (ddcos_alarm_active{kind="host-miscabled"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The wrong host is on {{ or $labels.where $labels.resource }}. ddcos status gives the exchange to make."
      - alert: DdcosPacketLoss
        expr: max by (resource, where) (ddcos_alarm_active{kind="packet-loss"})
        labels: {severity: critical}
        annotations:
          summary: "The fabric loses traffic at {{ or $labels.where $labels.resource }}. Run ddcos diagnose."
      - alert: DdcosChipFault
        expr: >-
          max by (kind, resource, where)
          (ddcos_alarm_active{kind=~"chip-lost|agent-failed|write-failed|table-full|cells-discarded"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.where $labels.resource }} may be losing traffic ({{ $labels.kind }}). Run ddcos verify."
      - alert: DdcosBoxUnreachable
        expr: max by (kind, resource, where) (ddcos_alarm_active{kind=~"box-unreachable|management-down"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.where $labels.resource }} does not answer ({{ $labels.kind }}), but may still forward."
      - alert: DdcosLinkOutOfService
        expr: max by (resource, where, host) (ddcos_alarm_active{kind=~"link-.*|miscabled"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The cable at {{ or $labels.where $labels.resource }} is faulty. ddcos show links says why."
      - alert: DdcosBgpDown
        expr: max by (resource, where, host) (ddcos_alarm_active{kind="bgp-down"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A BGP session on {{ or $labels.where $labels.resource }} is down. ddcos show bgp says why."
      - alert: DdcosNextHopDown
        expr: max by (resource, where, host) (ddcos_alarm_active{kind="next-hop-down"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A next hop on {{ or $labels.where $labels.resource }} has carrier, but does not answer."
      - alert: DdcosAlarm
        # Every kind that has no alert of its own, those of later releases included.
        expr: >-
          max by (kind, resource, where, host) (ddcos_alarm_active{kind!~"box-down|box-isolated|low-capacity|pfc-storm",
          kind!~"host-port-down|host-miscabled|packet-loss|certificate-expiring|store-failing",
          kind!~"chip-lost|agent-failed|write-failed|table-full|cells-discarded",
          kind!~"bgp-down|next-hop-down|box-unreachable|management-down|link-.*|miscabled"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.where $labels.resource }} has the alarm {{ $labels.kind }}. See ddcos show alarms."

  - name: ddcos-counters
    rules:
      - alert: DdcosLinkErrors
        # One for a cage, however many of its links have errors.
        expr: >-
          sum without (link) (label_replace(label_replace(link:ddcos_fabric_link_crc_errors:rate1m,
          "link", "$1", "port", "(.*)"), "port", "$1", "port", "(.*)[.].*"))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.hostname $labels.box }}:{{ $labels.port }} keeps losing cells to CRC errors. Clean the fibre."
      - alert: DdcosPortPaused
        expr: port:ddcos_pfc_pause_seconds:rate1m{direction="received"} > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The host on {{ or $labels.hostname $labels.box }}:{{ $labels.port }} pauses it {{ $value | humanizePercentage }} of the time.
      - alert: DdcosVoqDrops
        expr: sum by (box, hostname, class) (rate(ddcos_voq_drops_total[1m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.hostname $labels.box }} keeps dropping packets of class {{ $labels.class }}. Run ddcos diagnose."
      - alert: DdcosBgpFlapping
        # A session that keeps returning never stays down long enough for DdcosBgpDown.
        expr: increase(ddcos_bgp_session_losses_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "The BGP session with {{ $labels.peer }} on {{ or $labels.hostname $labels.box }}:{{ $labels.port }} keeps ending."
      - alert: DdcosBgpNearLimit
        expr: ddcos_bgp_received_prefixes / ddcos_bgp_limit_prefixes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.peer }} on {{ or $labels.hostname $labels.box }}:{{ $labels.port }} sends
            {{ $value | humanizePercentage }} of max-prefixes. Past that, its session is closed.
      - alert: DdcosTableNearlyFull
        # The other tables are sized by the plan, and may be nearly full by design.
        expr: >-
          max by (box, hostname, table)
          (ddcos_table_used_entries{table=~"routes|neighbors|next-hop-groups|group-members"} / ddcos_table_limit_entries) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.table }} table of {{ or $labels.hostname $labels.box }} is {{ $value | humanizePercentage }} full."

  - name: ddcos-monitoring
    rules:
      - alert: DdcosNoLeader
        # Also when no replica answers, and so none of the alarms above can fire.
        expr: absent(ddcos_controller_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller leads. The fabric forwards, but cannot be changed.
      - alert: DdcosControllerDown
        expr: up{job="ddcos-controller"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The controller at {{ $labels.instance }} does not answer, or refuses the token."
      - alert: DdcosStoreUnreachable
        expr: ddcos_controller_store_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The controller at {{ $labels.instance }} cannot use its store. ddcos status says why."
      - alert: DdcosHistoryFailing
        expr: max by (instance) (ddcos_alarm_active{kind="store-failing", resource="history"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The controller at {{ $labels.instance }} has lost history. ddcos status says why."
      - alert: DdcosCertificateExpiring
        expr: max by (resource, where) (ddcos_alarm_active{kind="certificate-expiring"})
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ or $labels.where $labels.resource }} ends within 30 days. ddcos status says what to do."
      - alert: DdcosBoxesLagging
        expr: max(ddcos_rollout_lagging_boxes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Boxes behind the current revision: {{ $value }}. ddcos status names them."
      - alert: DdcosScrapeFailing
        # A box that the controller does not hear either has an alert already.
        expr: count(up{job="ddcos-box"} == 0 unless on (box) ddcos_box_up == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Boxes that Prometheus cannot scrape: {{ $value }}. Check its password and its route."
