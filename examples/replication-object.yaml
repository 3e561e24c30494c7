# Push a certificate that another controller owns, and so can't be annotated, to every
# team's namespace. The namespace infra must be among --trusted-namespaces.
apiVersion: keyferry.dev/v1alpha1
kind: Replication
metadata:
  name: wildcard
  namespace: infra
spec:
  source:
    kind: Secret
    name: wildcard-tls
  to: ["team-*", "!team-old"]
  toSelector:
    matchLabels:
      needs-tls: "true"
  name: tls
  keys: [tls.crt, tls.key]
