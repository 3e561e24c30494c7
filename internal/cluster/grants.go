package cluster

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"keyferry.dev/keyferry/internal/object"
)

// Grants is the table of the Gateway API's ReferenceGrants.
type Grants struct {
	table *Table[grant]
}

type grantSpec struct {
	From []struct {
		Group     string `json:"group"`
		Kind      string `json:"kind"`
		Namespace string `json:"namespace"`
	} `json:"from"`
	To []struct {
		Group string  `json:"group"`
		Kind  string  `json:"kind"`
		Name  *string `json:"name"`
	} `json:"to"`
}

type referenceGrant struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     grantSpec         `json:"spec"`
}

type grant struct {
	namespace string
	grantSpec
}

// NewGrants declares the table.
func NewGrants(c *Cluster) Grants {
	return Grants{NewTable(c, Spec[referenceGrant, grant]{
		Kind:    Kind{Group: "gateway.networking.k8s.io", Name: "ReferenceGrant", Versions: []string{"v1", "v1beta1"}, Resource: "referencegrants", Optional: true},
		Project: func(api *referenceGrant) (grant, bool) { return grant{api.Metadata.Namespace, api.Spec}, true },
		Index:   func(g grant) []string { return []string{g.namespace} },
	})}
}

// Permit reports whether one grant in the target's namespace lets objects of a kind, in a namespace, refer to it.
func (g Grants) Permit(r *Reader, from schema.GroupKind, namespace string, target object.Ref) (bool, error) {
	if err := g.table.Doubt(r, target.Namespace); err != nil {
		return false, err
	}
	return slices.ContainsFunc(g.table.Lookup(r, target.Namespace), func(g grant) bool {
		fromMatches, toMatches := false, false
		for _, f := range g.From {
			fromMatches = fromMatches || (f.Group == from.Group && f.Kind == from.Kind && f.Namespace == namespace)
		}
		for _, t := range g.To {
			toMatches = toMatches || (t.Group == "" && t.Kind == target.Kind && (t.Name == nil || *t.Name == target.Name))
		}
		return fromMatches && toMatches
	}), nil
}
