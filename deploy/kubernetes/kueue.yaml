# Kueue's view of the labels that `ddcos k8s sync` sets, widest first. Name the flavor in a ClusterQueue.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata: {name: ddcos}
spec:
  levels:
    - nodeLabel: fabric.topograph.run/tier-1
    - nodeLabel: fabric.topograph.run/tier-0
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: ddcos}
spec:
  topologyName: ddcos
  nodeLabels: {kubernetes.io/os: linux}
