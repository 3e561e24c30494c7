{{- $makesTokens := false }}
{{- range (include "keyferry.rules" . | fromJson).namespaced }}
{{- $makesTokens = or $makesTokens (has "serviceaccounts/token" .resources) }}
{{- end }}
{{- if and $makesTokens .Values.tokenPolicy.enabled }}
{{- $name := printf "%s-tokens" (include "keyferry.instanceName" .) }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "keyferry.name" .) }}
{{- $audience := dig "registries" "acr" "serviceAccountTokenAudience" "" (.Values.config | default dict) | default "api://AzureCRTokenExchange" }}
# The right to make tokens covers every audience, the API server's too. The audience is written here
# and not in a parameter object, whose deletion would let everything pass.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "keyferry.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [serviceaccounts/token]
  matchConditions:
    - name: asked-by-keyferry
      expression: {{ printf "request.userInfo.username == %s" (quote $user) | quote }}
  validations:
    - expression: {{ printf "has(object.spec.audiences) && object.spec.audiences == [%s]" (quote $audience) | quote }}
      message: {{ printf "keyferry may make tokens only for the audience %s" $audience | quote }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "keyferry.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
