# One team lets another pull one key. Both sides agree, so neither namespace needs to be trusted.
apiVersion: v1
kind: Namespace
metadata:
  name: payments
---
apiVersion: v1
kind: Namespace
metadata:
  name: checkout
---
apiVersion: v1
kind: Secret
metadata:
  namespace: payments
  name: api
  annotations:
    keyferry.dev/allow: checkout
    keyferry.dev/keys: client-token=token
stringData:
  client-token: example-only
  admin-token: stays-here
---
apiVersion: v1
kind: Secret
metadata:
  namespace: checkout
  name: payments
  annotations:
    keyferry.dev/from: payments/api
