# A Job gets the key "value" of the Secret clusters/hub as the file /hub/config/kubeconfig
# before it starts. Replace both images with yours.
apiVersion: v1
kind: Namespace
metadata: {name: clusters}
---
apiVersion: v1
kind: Namespace
metadata: {name: reports}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: report, namespace: reports}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: read-hub, namespace: clusters}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [hub]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: read-hub, namespace: clusters}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-hub}
subjects: [{kind: ServiceAccount, name: report, namespace: reports}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: report, namespace: reports}
spec:
  template:
    spec:
      serviceAccountName: report
      restartPolicy: OnFailure
      securityContext: {runAsUser: 65532, runAsGroup: 65532, runAsNonRoot: true}
      initContainers:
        - name: keyferry
          image: registry.example.com/keyferry:latest
          args: [files, --once, --secret=clusters/hub, --keys=value=kubeconfig, --dir=/hub/config]
          volumeMounts:
            - {name: hub, mountPath: /hub}
      containers:
        - name: report
          image: registry.example.com/report:latest
          env:
            - {name: KUBECONFIG, value: /hub/config/kubeconfig}
          volumeMounts:
            - {name: hub, mountPath: /hub, readOnly: true}
      volumes:
        - {name: hub, emptyDir: {medium: Memory}}
