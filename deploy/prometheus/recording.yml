# Six pods have 46,080 link ends and 10,368 host ports. The fabric-wide dashboards and the alerts read only
# these: sums for each box, and the few links and ports that stand out.
groups:
  - name: ddcos-boxes
    rules:
      - record: box:ddcos_port_receive_bytes:rate1m
        expr: sum by (box, hostname, fabric_pod) (rate(ddcos_port_receive_bytes_total[1m]))
      - record: box:ddcos_port_transmit_bytes:rate1m
        expr: sum by (box, hostname, fabric_pod) (rate(ddcos_port_transmit_bytes_total[1m]))
      - record: box:ddcos_fabric_link_transmit_bytes:rate1m
        expr: sum by (box, hostname, role, fabric_pod, plane) (rate(ddcos_fabric_link_transmit_bytes_total[1m]))

  - name: ddcos-links
    rules:
      - record: link:ddcos_fabric_link_crc_errors:rate1m
        expr: sum by (box, hostname, fabric_pod, port) (rate(ddcos_fabric_link_crc_errors_total[1m]) > 0)
      - record: link:ddcos_fabric_link_fec_uncorrectable:rate1m
        expr: sum by (box, hostname, fabric_pod, port) (rate(ddcos_fabric_link_fec_uncorrectable_total[1m]) > 0)
      - record: link:ddcos_fabric_link_up:changes10m
        expr: sum by (box, hostname, fabric_pod, port) (changes(ddcos_fabric_link_up[10m]) > 0)
      - record: link:ddcos_optic_receive_power_dbm:bottom20
        expr: >-
          bottomk by (fabric_pod) (20, min by (box, hostname, fabric_pod, port) (
          (ddcos_optic_receive_power_dbm and on (box, port) ddcos_fabric_link_up == 1) or
          (ddcos_optic_lane_receive_power_dbm and on (box, port, lane) label_replace(
          label_replace(ddcos_fabric_link_up == 1, "lane", "$1", "port", ".*[.](.*)"), "port", "$1", "port", "(.*)[.].*"))))

  - name: ddcos-ports
    rules:
      - record: port:ddcos_pfc_pause_seconds:rate1m
        expr: max by (box, hostname, fabric_pod, port, host, nic, direction) (rate(ddcos_pfc_pause_seconds_total[1m]) > 0)
      - record: port:ddcos_port_transmit_ratio:top20
        expr: >-
          topk by (fabric_pod) (20, max by (box, hostname, fabric_pod, port, host, nic) (
          rate(ddcos_port_transmit_bytes_total[1m]) / ddcos_port_speed_bytes_per_second > 0))
      - record: port:ddcos_port_roce_in_lossy_packets:rate1m
        expr: sum by (box, hostname, fabric_pod, port, host, nic) (rate(ddcos_port_roce_in_lossy_packets_total[1m]) > 0)
      - record: port:ddcos_port_fec_uncorrectable:rate1m
        expr: sum by (box, hostname, fabric_pod, port, host, nic) (rate(ddcos_port_fec_uncorrectable_total[1m]) > 0)
