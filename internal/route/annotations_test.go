package route

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keyferry.dev/keyferry/internal/object"
)

type kv = map[string]string

func read(kind string, annotations kv) *Object {
	return Dialects{Annotations}.Read(object.Object{Ref: object.Ref{Kind: kind, Namespace: "infra", Name: "db"}, Annotations: annotations})
}

func TestPushReaches(t *testing.T) {
	namespaces := []*Namespace{{Name: "team-a"}, {Name: "team-old", Labels: kv{"env": "prod"}}, {Name: "shop", Labels: kv{"env": "prod"}}}
	tests := map[string]struct {
		annotations kv
		want        string
	}{
		"a name":                             {kv{To: "shop"}, "shop"},
		"a name is not a prefix":             {kv{To: "team"}, ""},
		"a glob":                             {kv{To: "team-*"}, "team-a team-old"},
		"one character, and a class":         {kv{To: "team-?, [r-t]hop"}, "team-a shop"},
		"an exclusion wins in any position":  {kv{To: "!team-old, team-*"}, "team-a"},
		"spaces, breaks and a last comma":    {kv{To: "\n shop ,\r\n\tteam-a,\n"}, "team-a shop"},
		"a selector":                         {kv{ToSelector: "env=prod\n"}, "team-old shop"},
		"the union, less the exclusions":     {kv{To: "team-a, !*-old", ToSelector: "env"}, "team-a shop"},
		"only exclusions, beside a selector": {kv{To: "! shop", ToSelector: "env,"}, "team-old"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			source := read(object.Secret, test.annotations)
			if len(source.Pushes) != 1 {
				t.Fatalf("no push, but %v", source.Problems)
			}
			var got []string
			for _, namespace := range namespaces {
				if source.Pushes[0].To(namespace) {
					got = append(got, namespace.Name)
				}
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("reaches %v, want %q", got, test.want)
			}
		})
	}
}

func TestBadAnnotationIsNamed(t *testing.T) {
	tests := map[string]struct {
		kind        string
		annotations kv
		phrase      string
	}{
		"a misspelt key":          {object.Secret, kv{"keyferry.dev/copy-lables": "a"}, "did you mean " + CopyLabels},
		"a key in capitals":       {object.Secret, kv{"keyferry.dev/TO": "a"}, "did you mean " + To + "?"},
		"a namespace's key":       {object.Secret, kv{AcceptFrom: "a"}, "belongs on a namespace"},
		"a workload's key":        {object.Secret, kv{Restart: "true"}, "belongs on a workload"},
		"an empty list":           {object.Secret, kv{To: " , "}, "names no namespace"},
		"only exclusions":         {object.Secret, kv{Allow: "!a"}, "names no namespace"},
		"a regular expression":    {object.Secret, kv{To: "team-.*"}, "not regular expressions"},
		"spaces for commas":       {object.Secret, kv{To: "a b"}, "commas"},
		"a stray bracket":         {object.Secret, kv{To: "a]"}, "glob"},
		"a bare exclamation mark": {object.Secret, kv{To: "a, !"}, "names nothing"},
		"a lone comma to select":  {object.Secret, kv{ToSelector: ","}, "not a label selector"},
		"too many globs":          {object.Secret, kv{To: strings.Repeat("a*,", MaxGlobs+1)}, "limit of 256"},
		"too long a list":         {object.Secret, kv{To: strings.Repeat("a,", MaxValueBytes)}, "limit of 65536"},
		"too long a selector":     {object.Secret, kv{ToSelector: strings.Repeat("a,", MaxSelectorBytes)}, "limit of 4096"},
		"a bad name":              {object.Secret, kv{To: "a", Name: "My_Copy"}, `"My_Copy"`},
		"no keys":                 {object.Secret, kv{To: "a", Keys: ""}, "names no key"},
		"a path for a key":        {object.Secret, kv{To: "a", Keys: "a=../b"}, `"a=../b"`},
		"two keys to one name":    {object.Secret, kv{To: "a", Keys: "a=c, b=c"}, "both"},
		"an unknown kind":         {object.Secret, kv{To: "a", As: "configmap", Keys: "a"}, "write ConfigMap"},
		"a ConfigMap as a Secret": {object.ConfigMap, kv{To: "a", As: "Secret", Keys: "a"}, "could write Secrets"},
		"a ConfigMap to pull by":  {object.ConfigMap, kv{To: "a", ServiceAccounts: "default"}, "only a Secret"},
		"an unknown on-delete":    {object.Secret, kv{To: "a", OnDelete: "retain"}, `"retain"`},
		"from with a third part":  {object.Secret, kv{From: "a/b/c"}, `"a/b/c"`},
		"from itself":             {object.Secret, kv{From: "infra/db"}, "itself"},
		"both source and target":  {object.Secret, kv{From: "a/b", To: "c"}, "remove one"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			got := read(test.kind, test.annotations)
			if len(got.Problems) != 1 || got.Problems[0].State != Invalid || !strings.Contains(got.Problems[0].Reason, test.phrase) {
				t.Errorf("problems are %v, want one with %q", got.Problems, test.phrase)
			}
			if len(got.Pushes)+len(got.Offers) > 0 || (got.Pull != nil && got.Pull.Problem == nil) {
				t.Error("it is obeyed all the same")
			}
		})
	}
}

func TestCopyAsksForNothingButItsCloneMay(t *testing.T) {
	annotations := kv{To: "*", object.MarkSource: "a/b", object.MarkInstance: "default", object.MarkAddress: "infra/db"}
	if got := read(object.Secret, annotations); got.Marks == nil || len(got.Pushes) > 0 {
		t.Errorf("a copy has marks %v and pushes %v", got.Marks, got.Pushes)
	}
	annotations[object.MarkAddress] = "elsewhere/db"
	if got := read(object.Secret, annotations); got.Marks != nil || len(got.Pushes) != 1 {
		t.Errorf("a clone has marks %v and pushes %v", got.Marks, got.Pushes)
	}
}

func FuzzAnnotations(f *testing.F) {
	for _, key := range ObjectAnnotations {
		f.Add(key, "team-*, !a=b", Keys, "a=b,c")
	}
	f.Add(From, "a/b", object.MarkAddress, "infra/db")
	f.Fuzz(func(t *testing.T, key, value, otherKey, otherValue string) {
		annotations := kv{key: value, otherKey: otherValue}
		got := read(object.Secret, annotations)
		if len(got.Problems) > 0 && len(got.Pushes)+len(got.Offers) > 0 {
			t.Error("bad annotations are obeyed")
		}
		for _, push := range got.Pushes {
			push.To(&Namespace{Name: "team-a"})
			if err := CheckName(push.Destination.Name); err != nil {
				t.Error(err)
			}
		}
		if namespace := ReadNamespace(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}); namespace.Problem == nil {
			namespace.AcceptFrom.Matches(value)
		}
	})
}

func FuzzPatternsSurviveBeingStored(f *testing.F) {
	f.Add("a*, ! b, [^c-d]?", "ab")
	f.Fuzz(func(t *testing.T, list, name string) {
		first, err := ParseKeyPatterns(SplitList(list))
		if err != nil {
			return
		}
		second, err := ParseKeyPatterns(SplitList(first.String()))
		if err != nil || !slices.Equal(first.items, second.items) || first.Matches(name) != second.Matches(name) {
			t.Errorf("%q became %q: %v", list, first, err)
		}
	})
}
