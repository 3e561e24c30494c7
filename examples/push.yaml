# One Secret, pushed to every namespace whose name begins with team-, now and later.
# The controller must trust the source's namespace: --trusted-namespaces=infra
apiVersion: v1
kind: Namespace
metadata:
  name: infra
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: v1
kind: Secret
metadata:
  namespace: infra
  name: database
  annotations:
    keyferry.dev/to: "team-*, !team-old"
stringData:
  username: app
  password: example-only
