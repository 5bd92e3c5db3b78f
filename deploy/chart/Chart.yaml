apiVersion: v2
name: podferry
description: A tenant Kubernetes cluster whose pods run in this namespace, translated by WebAssembly policies
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [multi-tenancy, virtual-cluster, virtual-kubelet, webassembly]
