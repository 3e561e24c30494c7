# The network policies that the cilium preset reads.
- apiGroups: [cilium.io]
  resources: [ciliumnetworkpolicies]
  verbs: [list, watch]
- apiGroups: [cilium.io]
  resources: [ciliumclusterwidenetworkpolicies]
  verbs: [list, watch]
