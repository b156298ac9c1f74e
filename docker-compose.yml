# A six-box fabric on virtual chips, with every part in a container of its own. See docs/guides/deploy.md.
name: ddcos

x-confined: &confined
  # One user for all, so that each can read the secrets that `prepare` wrote into its volume.
  user: "10001:10001"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  read_only: true
  tmpfs: [/tmp]
  restart: unless-stopped

x-ddcos: &ddcos
  <<: *confined
  build: {context: ., target: ddcos}
  environment: {DDCOS_LAB: /state/lab}

# No word of a test holds a space, since podman 4's Docker API splits it there.
x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-agent: &agent
  <<: *ddcos
  depends_on:
    hardware: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "__import__('urllib.request').request.urlopen('http://127.0.0.1:9830/healthz')"]

x-controller: &controller
  <<: *ddcos
  networks: [default, store]
  depends_on:
    etcd: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, python, -c, "__import__('urllib.request').request.urlopen('http://127.0.0.1:8080/healthz')"]

services:
  prepare:
    <<: *ddcos
    command: ddcos lab compose prepare /etc/ddcos/fabric.yaml
    restart: "no"
    network_mode: none
    volumes:
      - ./examples/small.yaml:/etc/ddcos/fabric.yaml:ro
      - lab:/state/lab
      - ncp-1-1:/state/ncp-1-1
      - ncp-1-2:/state/ncp-1-2
      - ncp-1-3:/state/ncp-1-3
      - ncp-1-4:/state/ncp-1-4
      - ncf-1-1:/state/ncf-1-1
      - ncf-1-2:/state/ncf-1-2
      - etcd:/state/etcd
      - controller-1:/state/controller-1
      - controller-2:/state/controller-2
      - prometheus:/state/prometheus
      - grafana:/state/grafana

  hardware:
    <<: *ddcos
    command: ddcos lab compose hardware --sockets /state
    volumes:
      - lab:/state/lab
      - ncp-1-1-chip:/state/ncp-1-1-chip
      - ncp-1-2-chip:/state/ncp-1-2-chip
      - ncp-1-3-chip:/state/ncp-1-3-chip
      - ncp-1-4-chip:/state/ncp-1-4-chip
      - ncf-1-1-chip:/state/ncf-1-1-chip
      - ncf-1-2-chip:/state/ncf-1-2-chip
    depends_on:
      prepare: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, ddcos, lab, tables, ncp-1-1]

  ncp-1-1:
    <<: *agent
    command: >-
      ddcos agent --state /state/ncp-1-1 --listen 0.0.0.0 --netconf-port 8300 --gnmi-port 9339 --metrics-port 9830
      --sdk unix:///state/ncp-1-1-chip/chip.sock
    volumes: ["ncp-1-1:/state/ncp-1-1", "ncp-1-1-chip:/state/ncp-1-1-chip:ro"]

  ncp-1-2:
    <<: *agent
    command: >-
      ddcos agent --state /state/ncp-1-2 --listen 0.0.0.0 --netconf-port 8300 --gnmi-port 9339 --metrics-port 9830
      --sdk unix:///state/ncp-1-2-chip/chip.sock
    volumes: ["ncp-1-2:/state/ncp-1-2", "ncp-1-2-chip:/state/ncp-1-2-chip:ro"]

  ncp-1-3:
    <<: *agent
    command: >-
      ddcos agent --state /state/ncp-1-3 --listen 0.0.0.0 --netconf-port 8300 --gnmi-port 9339 --metrics-port 9830
      --sdk unix:///state/ncp-1-3-chip/chip.sock
    volumes: ["ncp-1-3:/state/ncp-1-3", "ncp-1-3-chip:/state/ncp-1-3-chip:ro"]

  ncp-1-4:
    <<: *agent
    command: >-
      ddcos agent --state /state/ncp-1-4 --listen 0.0.0.0 --netconf-port 8300 --gnmi-port 9339 --metrics-port 9830
      --sdk unix:///state/ncp-1-4-chip/chip.sock
    volumes: ["ncp-1-4:/state/ncp-1-4", "ncp-1-4-chip:/state/ncp-1-4-chip:ro"]

  ncf-1-1:
    <<: *agent
    command: >-
      ddcos agent --state /state/ncf-1-1 --listen 0.0.0.0 --netconf-port 8300 --gnmi-port 9339 --metrics-port 9830
      --sdk unix:///state/ncf-1-1-chip/chip.sock
    volumes: ["ncf-1-1:/state/ncf-1-1", "ncf-1-1-chip:/state/ncf-1-1-chip:ro"]

  ncf-1-2:
    <<: *agent
    command: >-
      ddcos agent --state /state/ncf-1-2 --listen 0.0.0.0 --netconf-port 8300 --gnmi-port 9339 --metrics-port 9830
      --sdk unix:///state/ncf-1-2-chip/chip.sock
    volumes: ["ncf-1-2:/state/ncf-1-2", "ncf-1-2-chip:/state/ncf-1-2-chip:ro"]

  etcd:
    <<: *confined
    build: {context: ., target: etcd}
    command: >-
      etcd --data-dir /state/etcd/data --auto-compaction-retention 1h
      --listen-client-urls https://0.0.0.0:2379 --advertise-client-urls https://etcd:2379
      --listen-peer-urls http://127.0.0.1:2380 --enable-grpc-gateway=false
      --cert-file /state/etcd/etcd-server.crt --key-file /state/etcd/etcd-server.key
      --client-cert-auth --trusted-ca-file /state/etcd/etcd-ca.crt
    networks: [store]
    volumes: ["etcd:/state/etcd"]
    depends_on:
      prepare: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, etcdctl, --endpoints, "https://127.0.0.1:2379", --cacert, /state/etcd/etcd-ca.crt,
             --cert, /state/etcd/etcd-client.crt, --key, /state/etcd/etcd-client.key, endpoint, health]

  controller-1:
    <<: *controller
    command: >-
      ddcos controller --state /state/controller-1 --listen 0.0.0.0:8080 --insecure-http
      --store etcd://etcd:2379 --etcd-ca /state/controller-1/etcd-ca.crt
      --etcd-cert /state/controller-1/etcd-client.crt --etcd-key /state/controller-1/etcd-client.key
    volumes: ["controller-1:/state/controller-1"]
    ports: ["127.0.0.1:8080:8080"]

  controller-2:
    <<: *controller
    command: >-
      ddcos controller --state /state/controller-2 --listen 0.0.0.0:8080 --insecure-http
      --store etcd://etcd:2379 --etcd-ca /state/controller-2/etcd-ca.crt
      --etcd-cert /state/controller-2/etcd-client.crt --etcd-key /state/controller-2/etcd-client.key
    volumes: ["controller-2:/state/controller-2"]
    ports: ["127.0.0.1:8081:8080"]

  enrol:
    <<: *ddcos
    command: ddcos lab compose enrol --controller http://controller-1:8080,http://controller-2:8080
    restart: "no"
    volumes:
      - lab:/state/lab
      - ncp-1-1:/state/ncp-1-1:ro
      - ncp-1-2:/state/ncp-1-2:ro
      - ncp-1-3:/state/ncp-1-3:ro
      - ncp-1-4:/state/ncp-1-4:ro
      - ncf-1-1:/state/ncf-1-1:ro
      - ncf-1-2:/state/ncf-1-2:ro
    depends_on:
      ncp-1-1: {condition: service_healthy}
      ncp-1-2: {condition: service_healthy}
      ncp-1-3: {condition: service_healthy}
      ncp-1-4: {condition: service_healthy}
      ncf-1-1: {condition: service_healthy}
      ncf-1-2: {condition: service_healthy}
      controller-1: {condition: service_healthy}
      controller-2: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command: >-
      --config.file=/etc/prometheus/prometheus.yml --web.listen-address=0.0.0.0:9090
      --storage.tsdb.path=/state/prometheus/data --storage.tsdb.retention.size=2GB
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/state/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      enrol: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *confined
    image: grafana/grafana:13.2.3
    read_only: false
    environment:
      GF_PATHS_DATA: /state/grafana
      GF_SECURITY_ADMIN_PASSWORD__FILE: /state/grafana/admin.password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/ddcos/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      # Otherwise each start replaces the image's Prometheus plugin, and loses it if that fails.
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/ddcos/dashboards:ro
      - grafana:/state/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

networks:
  store: {internal: true}

volumes:
  ncp-1-1-chip:
  ncp-1-2-chip:
  ncp-1-3-chip:
  ncp-1-4-chip:
  ncf-1-1-chip:
  ncf-1-2-chip:
  lab:
  ncp-1-1:
  ncp-1-2:
  ncp-1-3:
  ncp-1-4:
  ncf-1-1:
  ncf-1-2:
  etcd:
  controller-1:
  controller-2:
  prometheus:
  grafana:
