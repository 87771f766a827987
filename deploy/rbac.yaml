# All that qualify, nightly, prewarm and clean need in a cluster. Apply it to each one.
apiVersion: v1
kind: Namespace
metadata:
  name: harness
  labels:
    # Without a policy, the right to create pods is the right to be root on any node.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: harness
  namespace: harness
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: harness
  namespace: harness
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec] # the probe's channel; a WebSocket opens with get, and newer servers also ask for create
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log] # what the command of a `start` check prints
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/portforward] # its ports and requests
    verbs: [get, create]
  - apiGroups: [""]
    resources: [events, resourcequotas] # why a pod waits, and whether one more fits
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims] # GPUs under dynamic resource allocation; a claim is removed with its pod
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: harness
  namespace: harness
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: harness}
subjects:
  - kind: ServiceAccount
    name: harness
    namespace: harness
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: harness
rules:
  - apiGroups: [""]
    resources: [nodes] # their GPUs, drivers and conditions
    verbs: [get, list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices] # their GPUs under dynamic resource allocation
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: harness
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: harness}
subjects:
  - kind: ServiceAccount
    name: harness
    namespace: harness
