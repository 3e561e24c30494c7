package config

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestAPISIXEntryNamesItsBadField(t *testing.T) {
	ca := &APISIXSecretKey{Namespace: "apisix", Name: "admin", Key: "ca.crt"}
	tests := map[string]struct {
		edit  func(*APISIX)
		field string
	}{
		"the least that works": {func(*APISIX) {}, ""},
		"every option": {func(a *APISIX) {
			a.AdminURL, a.AdminCASecret, a.NamespaceSelector, a.Adopt, a.CrossNamespace = "https://admin/", ca, "team in (a,b)", true, "allow"
		}, ""},
		"no name":                {func(a *APISIX) { a.Name = "" }, "name"},
		"a name with a space":    {func(a *APISIX) { a.Name = "a b" }, "name"},
		"no address":             {func(a *APISIX) { a.AdminURL = "" }, "adminURL"},
		"no scheme":              {func(a *APISIX) { a.AdminURL = "admin:9180" }, "adminURL"},
		"a password in it":       {func(a *APISIX) { a.AdminURL = "http://me:hunter2@admin" }, "adminURL"},
		"the key in the query":   {func(a *APISIX) { a.AdminURL = "http://admin?api_key=hunter2" }, "adminURL"},
		"a CA for plain HTTP":    {func(a *APISIX) { a.AdminCASecret = ca }, "adminURL"},
		"no key in the Secret":   {func(a *APISIX) { a.AdminKeySecret.Key = "" }, "adminKeySecret.key"},
		"no class":               {func(a *APISIX) { a.IngressClass = "" }, "ingressClass"},
		"a broken selector":      {func(a *APISIX) { a.NamespaceSelector = "a in (" }, "namespaceSelector"},
		"an unknown waiver word": {func(a *APISIX) { a.CrossNamespace = "true" }, "crossNamespace"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			entry := APISIX{Name: "main", AdminURL: "http://admin:9180", AdminKeySecret: APISIXSecretKey{"apisix", "admin", "key"}, IngressClass: "apisix"}
			test.edit(&entry)
			var fields []string
			for _, err := range entry.validate(nil) {
				fields = append(fields, err.Field)
				if strings.Contains(err.Error(), "hunter2") {
					t.Errorf("the error repeats a credential: %v", err)
				}
			}
			if got := strings.Join(fields, ","); got != test.field {
				t.Errorf("errors are about %q, want %q: %v", got, test.field, entry.validate(field.NewPath("apisix")))
			}
		})
	}
}
