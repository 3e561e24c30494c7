# An ordinary pull Secret, copied to every team's namespace and listed on two ServiceAccounts there.
# Namespace infra must be among the controller's --trusted-namespaces.
apiVersion: v1
kind: Secret
metadata:
  name: regcred
  namespace: infra
  annotations:
    keyferry.dev/to: team-*
    keyferry.dev/service-accounts: default, build-*
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths":{"registry.example.com":{"username":"puller","password":"change-me"}}}'
