# Serves blog.example.com with the Secret shop/blog-tls.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {namespace: shop, name: blog}
spec:
  ingressClassName: apisix
  tls:
    - hosts: [blog.example.com]
      secretName: blog-tls
  defaultBackend:
    service: {name: blog, port: {number: 80}}
