# --restart-workloads: finding the workloads that ask, and rolling them.
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [list, watch, patch]
