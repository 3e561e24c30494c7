# Stand-ins for msi-acrpull's two CRDs: the same groups, versions and fields, with less validation.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acrpullbindings.msi-acrpull.microsoft.com
spec:
  group: msi-acrpull.microsoft.com
  scope: Namespaced
  names: {kind: AcrPullBinding, plural: acrpullbindings}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [acrServer]
              properties:
                acrServer: {type: string}
                scope: {type: string}
                managedIdentityClientID: {type: string}
                managedIdentityResourceID: {type: string}
                serviceAccountName: {type: string}
            status:
              type: object
              properties:
                lastTokenRefreshTime: {type: string, format: date-time}
                tokenExpirationTime: {type: string, format: date-time}
                error: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: acrpullbindings.acrpull.microsoft.com
spec:
  group: acrpull.microsoft.com
  scope: Namespaced
  names: {kind: AcrPullBinding, plural: acrpullbindings}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [serviceAccountName, acr, auth]
              properties:
                serviceAccountName: {type: string}
                acr:
                  type: object
                  required: [server, scope]
                  properties:
                    server: {type: string}
                    scope: {type: string, minLength: 1}
                    environment: {type: string, default: PublicCloud, enum: [PublicCloud, USGovernmentCloud, ChinaCloud, AirgappedCloud]}
                    cloudConfig:
                      type: object
                      properties:
                        entraAuthorityHost: {type: string}
                        resourceManagerAudience: {type: string}
                auth:
                  type: object
                  properties:
                    managedIdentity:
                      type: object
                      properties:
                        clientID: {type: string}
                        resourceID: {type: string}
                    workloadIdentity:
                      type: object
                      required: [serviceAccountRef]
                      properties:
                        serviceAccountRef: {type: string}
                        clientID: {type: string}
                        tenantID: {type: string}
            status:
              type: object
              properties:
                lastTokenRefreshTime: {type: string, format: date-time}
                tokenExpirationTime: {type: string, format: date-time}
                error: {type: string}
