# For the controller's --config. It lends one identity of its node to the teams, for pulls from one registry.
registries:
  acr:
    managedIdentities:
      - clientID: 11111111-1111-1111-1111-111111111111
        namespaces: [team-*]
        servers: [example.azurecr.io]
    serverSuffixes: [example.azurecr.io]
