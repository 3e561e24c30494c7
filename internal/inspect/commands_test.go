package inspect

import (
	"strings"
	"testing"

	"keyferry.dev/keyferry/internal/controller"
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/route"
)

func TestACommandAdmitsOnlyTheNamespaceThatWasAskedAbout(t *testing.T) {
	const annotate, edit = "kubectl annotate secret db -n infra --overwrite keyferry.dev/to=", "kubectl edit secret db -n infra"
	for list, want := range map[string]string{
		"":                     annotate + "'team-a'",
		"shop, !team-b*":       annotate + "'shop,!team-b*,team-a'",
		"*, ! team-a, !team-b": annotate + "'*,!team-b'",
		"*, !team-*":           edit,
		"*, !team-a, !team-?":  edit,
		"*, !team-[ab]":        edit,
		"!*":                   edit,
	} {
		if got := includeCommand(object.Ref{Kind: object.Secret, Namespace: "infra", Name: "db"}, route.To, list, "team-a"); got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
}

func TestAdviceKeepsAGlobThatExcludesFromTrust(t *testing.T) {
	settings := &controller.Settings{}
	settings.Trusted = "*,!team-*"
	text := (&advice{trusted: []string{"team-a"}}).text(settings)
	if !strings.Contains(text, "--trusted-namespaces='*,!team-*'") || !strings.Contains(text, "excludes team-a") {
		t.Errorf("want the exclusion kept and named, got:\n%s", text)
	}
}
