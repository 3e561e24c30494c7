# An Ingress for another proxy. With config.yaml, the Secret blog/blog-tls
# arrives as edge-secrets/blog-blog-tls once it exists.
apiVersion: v1
kind: Namespace
metadata:
  name: edge-secrets
---
apiVersion: v1
kind: Namespace
metadata:
  name: blog
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: blog
  namespace: blog
spec:
  ingressClassName: edge
  tls:
    - hosts: [blog.example.com]
      secretName: blog-tls
  defaultBackend:
    service:
      name: blog
      port:
        number: 80
