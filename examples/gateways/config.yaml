# The file for `keyferry controller --config`. It is not a Kubernetes manifest.
references:
  # Stands in for Cilium's own Secret sync.
  - name: cilium
    preset: cilium
    secretsNamespace: cilium-secrets
    naming: both

  # Any other proxy that reads <namespace>-<name> from a namespace of its own.
  - name: edge
    secretsNamespace: edge-secrets
    naming: joined
    gatewayControllerNames: [example.com/edge]
    ingressClasses: [edge]
    copyLabels: [team]
