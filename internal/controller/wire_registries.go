package controller

import (
	"context"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"

	"keyferry.dev/keyferry/internal/registry"
	"keyferry.dev/keyferry/internal/registry/acr"
	"keyferry.dev/keyferry/internal/registry/acrpull"
	"keyferry.dev/keyferry/internal/route"
	"keyferry.dev/keyferry/internal/sink/pullsecret"
	"keyferry.dev/keyferry/internal/sink/serviceaccount"
)

func wireRegistries(p *Parts) error {
	policy := p.Settings.Config.Registries.ACR
	var apis []*registry.API
	if p.Settings.PullBindings {
		apis = append(apis, registry.PullBindings)
	}
	if p.Settings.Speaks(acrpull.Dialect.Name) {
		apis = append(apis, acrpull.APIs(policy.V1beta1Defaults)...)
	}

	var accounts *serviceaccount.Sink
	if p.Settings.ServiceAccounts || apis != nil {
		accounts = serviceaccount.New(p.Env, acr.ClientIDAnnotation, acr.TenantIDAnnotation)
	}
	if p.Settings.ServiceAccounts {
		accounts.ListCopies(p.Copies)
	}

	client := &http.Client{Transport: p.Outside.CloudTransport}
	if client.Transport == nil {
		client = acr.NewClient()
	}
	provider, err := acr.New(acr.Options{Policy: policy, Client: client, Clock: p.Clock, Assert: p.serviceAccountToken})
	if err != nil {
		return err
	}
	pullsecret.New(p.Env, provider, accounts, apis)
	return nil
}

func registryDialects(settings *Settings) route.Dialects {
	if settings.Speaks(acrpull.Dialect.Name) {
		return route.Dialects{acrpull.Dialect}
	}
	return nil
}

// serviceAccountToken asks for the shortest life that the API server grants: the token is used once.
func (p *Parts) serviceAccountToken(ctx context.Context, namespace, account, audience string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}, ExpirationSeconds: new(int64(600))}}
	err := p.Cluster.Core.Post().Namespace(namespace).Resource("serviceaccounts").Name(account).SubResource("token").Body(request).Do(ctx).Into(request)
	return request.Status.Token, err
}
