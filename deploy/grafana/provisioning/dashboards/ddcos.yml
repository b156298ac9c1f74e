apiVersion: 1
providers:
  - name: ddcos
    folder: ddcos
    type: file
    options: {path: /etc/ddcos/dashboards}
