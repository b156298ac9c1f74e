# Runs `ddcos k8s sync`. Build the image from the Dockerfile, and first give it the controller:
#   kubectl -n ddcos create secret generic ddcos --from-literal url=https://controller-1:8080 \
#     --from-file token=reader.token --from-file ca.crt
apiVersion: apps/v1
kind: Deployment
metadata: {name: ddcos-sync, namespace: ddcos}
spec:
  replicas: 1
  selector: {matchLabels: {app: ddcos-sync}}
  template:
    metadata: {labels: {app: ddcos-sync}}
    spec:
      serviceAccountName: ddcos-sync
      # It must be able to run where it has tainted every node, or nothing would take the taints off.
      tolerations: [{key: fabric.ddcos/unfit, operator: Exists}]
      containers:
        - name: sync
          image: ddcos
          command: [ddcos, k8s, sync, --every, "30"]
          env:
            - {name: DDCOS_URL, valueFrom: {secretKeyRef: {name: ddcos, key: url}}}
            - {name: DDCOS_TOKEN, valueFrom: {secretKeyRef: {name: ddcos, key: token}}}
            - {name: DDCOS_CA, value: /etc/ddcos/ca.crt}
          volumeMounts: [{name: ca, mountPath: /etc/ddcos, readOnly: true}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: ca, secret: {secretName: ddcos, items: [{key: ca.crt, path: ca.crt}]}}
