# For keyferry controller --config.
apisix:
  - name: main
    adminURL: http://apisix-admin.apisix:9180
    adminKeySecret: {namespace: apisix, name: admin, key: key}
    ingressClass: apisix
