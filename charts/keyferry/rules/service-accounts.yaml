# Listing pull Secrets in imagePullSecrets.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [list, watch, patch]
