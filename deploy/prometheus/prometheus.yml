# As docker-compose.yml runs it. The rules and dashboards rely on the two job names.
global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [recording.yml, alerts.yml]

scrape_configs:
  - job_name: ddcos-controller
    authorization: {type: Bearer, credentials_file: /state/prometheus/read.token}
    static_configs:
      - targets: ["controller-1:8080", "controller-2:8080"]

  - job_name: ddcos-box
    scheme: https
    tls_config: {ca_file: /state/prometheus/box-ca.crt}  # from `ddcos certificates --ca`
    basic_auth: {username: prometheus, password_file: /state/prometheus/box.password}
    # Both replicas give the same list, and Prometheus scrapes equal targets once.
    # Without `type`, Prometheus 2.42 does not send the token as a bearer token here.
    http_sd_configs:
      - url: http://controller-1:8080/api/v1/prometheus/targets
        authorization: {type: Bearer, credentials_file: /state/prometheus/read.token}
      - url: http://controller-2:8080/api/v1/prometheus/targets
        authorization: {type: Bearer, credentials_file: /state/prometheus/read.token}
