# The public half of a CA, as a ConfigMap in each namespace labelled trust=internal.
# The namespace consents with accept-from, so the source's namespace needn't be trusted.
apiVersion: v1
kind: Namespace
metadata:
  name: pki
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    trust: internal
  annotations:
    keyferry.dev/accept-from: pki
---
apiVersion: v1
kind: Secret
metadata:
  namespace: pki
  name: root
  annotations:
    keyferry.dev/to-selector: trust=internal
    keyferry.dev/as: ConfigMap
    keyferry.dev/name: internal-ca
    keyferry.dev/keys: tls.crt=ca.pem
type: kubernetes.io/tls
stringData:
  tls.crt: example certificate
  tls.key: example key
