# Optional. RBAC can't limit a token's audience; this policy does, so that the
# controller's right to request tokens can't be used to act as a ServiceAccount.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: keyferry-token-audience
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts/token]}
  matchConditions:
    - name: from-keyferry
      expression: request.userInfo.username.startsWith('system:serviceaccount:keyferry-system:')
  validations:
    - expression: object.spec.audiences == ['api://AzureCRTokenExchange']
      message: keyferry may request tokens only for the audience api://AzureCRTokenExchange
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: keyferry-token-audience
spec:
  policyName: keyferry-token-audience
  validationActions: [Deny]
