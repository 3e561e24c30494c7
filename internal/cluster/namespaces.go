package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"keyferry.dev/keyferry/internal/route"
)

// Namespaces is the table of namespaces.
type Namespaces struct {
	*Table[*route.Namespace]
}

// NewNamespaces declares the table.
func NewNamespaces(c *Cluster) Namespaces {
	table := NewTable(c, Spec[corev1.Namespace, *route.Namespace]{
		Kind:    Kind{Name: "Namespace", Versions: []string{"v1"}, Resource: "namespaces", ClusterScoped: true},
		Project: func(api *corev1.Namespace) (*route.Namespace, bool) { return route.ReadNamespace(api), true },
	})
	table.selections[0].tiny = true
	return Namespaces{table}
}

// Find returns nil for a namespace that doesn't exist, and an error if there is doubt.
func (n Namespaces) Find(r *Reader, name string) (*route.Namespace, error) {
	namespace, _ := n.Get(r, "", name)
	return namespace, n.Doubt(r, name)
}

// Live is Find, but asks the API server.
func (n Namespaces) Live(ctx context.Context, name string) (*route.Namespace, error) {
	var api corev1.Namespace
	err := n.cluster.Core.Get().Resource("namespaces").Name(name).Timeout(requestTimeout).Do(ctx).Into(&api)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, Plain(err)
	}
	return route.ReadNamespace(&api), nil
}
