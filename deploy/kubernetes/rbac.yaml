# All that `ddcos k8s sync` needs.
apiVersion: v1
kind: Namespace
metadata: {name: ddcos}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ddcos-sync, namespace: ddcos}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ddcos-sync}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ddcos-sync}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ddcos-sync}
subjects:
  - {kind: ServiceAccount, name: ddcos-sync, namespace: ddcos}
