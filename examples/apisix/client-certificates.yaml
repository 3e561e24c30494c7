# Serves api.example.com only to clients whose certificate comes from the CA in shop/partners.
apiVersion: apisix.apache.org/v2
kind: ApisixTls
metadata: {namespace: shop, name: api}
spec:
  hosts: [api.example.com]
  secret: {namespace: shop, name: api-tls}
  client:
    caSecret: {namespace: shop, name: partners}
    depth: 2
