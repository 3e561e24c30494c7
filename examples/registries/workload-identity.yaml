# The identity needs a federated credential with the cluster's issuer, the subject
# system:serviceaccount:team-a:web and the audience api://AzureCRTokenExchange.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
  namespace: team-a
  annotations:
    azure.workload.identity/client-id: 22222222-2222-2222-2222-222222222222
    azure.workload.identity/tenant-id: 33333333-3333-3333-3333-333333333333
---
apiVersion: keyferry.dev/v1alpha1
kind: PullBinding
metadata:
  name: web
  namespace: team-a
spec:
  serviceAccountName: web
  acr:
    server: example.azurecr.io
    scope: repository:team-a/web:pull
    workloadIdentity: {}
