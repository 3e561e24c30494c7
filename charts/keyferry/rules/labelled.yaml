# --watch=labelled puts the role label on sources.
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [patch]
