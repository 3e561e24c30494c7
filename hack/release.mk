# What users install. VERSION defaults to the chart's appVersion; PLATFORMS is a list such as linux/amd64,linux/arm64.
RELEASE_FLAGS = $(if $(VERSION),--version=$(VERSION)) $(if $(PLATFORMS),--platforms=$(PLATFORMS))

.PHONY: image dist manifest

image: ## Build the OCI image into dist/image; PUSH=registry.example.com/keyferry also pushes it
	go run ./hack/release image $(RELEASE_FLAGS) $(if $(PUSH),--push=$(PUSH)) $(if $(CA_BUNDLE),--ca-bundle=$(CA_BUNDLE))

dist: ## Build the archives, the packaged chart and their checksums into dist
	go run ./hack/release dist $(RELEASE_FLAGS)

manifest: ## Generate deploy/keyferry.yaml from the chart
	go run ./hack/release manifest
