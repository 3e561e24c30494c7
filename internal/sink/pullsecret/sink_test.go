package pullsecret

import (
	"testing"

	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/route"
)

func TestACopyOfABindingsSecretIsNotABindingsSecret(t *testing.T) {
	secret := object.Object{
		Ref: object.Ref{Kind: object.Secret, Namespace: "team-a", Name: "web"}, Labels: map[string]string{},
		Annotations: map[string]string{markBinding: "web", object.MarkInstance: "default", object.MarkAddress: "team-a/web"},
	}
	if got := markedBy(route.Dialects{}.Read(secret)); got != "default" {
		t.Errorf("a binding's Secret is marked by %q, want default", got)
	}
	secret.Mark(object.Marks{Source: object.Ref{Kind: object.Secret, Namespace: "infra", Name: "web"}, Instance: "default"})
	if got := markedBy(route.Dialects{}.Read(secret)); got != "" {
		t.Errorf("a copy is marked by %q, want none", got)
	}
}
