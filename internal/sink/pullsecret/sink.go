// Package pullsecret keeps a fresh registry token in the Secret of each
// binding, has its ServiceAccount list it, and writes the binding's status.
package pullsecret

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"keyferry.dev/keyferry/internal/cluster"
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/plan"
	"keyferry.dev/keyferry/internal/registry"
	"keyferry.dev/keyferry/internal/route"
	"keyferry.dev/keyferry/internal/sink"
	"keyferry.dev/keyferry/internal/sink/serviceaccount"
)

// Sink keeps the Secrets of bindings right. Its keys are those Secrets.
type Sink struct {
	env      *sink.Env
	provider registry.Provider
	accounts *serviceaccount.Sink
	queue    sink.Queue
	kinds    []*kind
	tokens   *tokens
}

// kind is one API, and its bindings.
type kind struct {
	*registry.API
	table *cluster.Table[*binding]
}

// binding is one object of a kind.
type binding struct {
	*registry.Binding
	object.Subject
	kind       *kind
	version    string
	deleting   bool
	finalizers []string
	status     map[string]any
}

// New registers the sinks for these APIs. With none, it still reports the Secrets that they left behind.
func New(env *sink.Env, provider registry.Provider, accounts *serviceaccount.Sink, apis []*registry.API) {
	s := &Sink{env: env, provider: provider, accounts: accounts}
	s.queue = env.Register(sink.Sink{Name: "pullsecrets", Decide: s.decide})
	s.tokens = newTokens(env, s.queue)
	env.Objects.OnChange(func(change cluster.Change[*route.Object]) {
		if change.Has && markedBy(change.New) == env.Policy.Instance && (!change.Had || markedBy(change.Old) == "") {
			s.queue.Add(change.New.Ref)
		}
	})
	for _, api := range apis {
		s.serve(api)
	}
}

func (s *Sink) serve(api *registry.API) {
	k := &kind{API: api}
	k.table = cluster.NewTable(s.env.Cluster, cluster.Spec[unstructured.Unstructured, *binding]{
		Kind:    cluster.Kind{Group: api.Kind.Group, Name: api.Kind.Kind, Versions: []string{api.Kind.Version}, Resource: api.Resource, Optional: true},
		Project: k.read,
		Index: func(b *binding) []string {
			values := []string{b.account().String()}
			for _, secret := range b.secrets() {
				values = append(values, secret.String())
			}
			return values
		},
	})
	statuses := s.env.Register(sink.Sink{Name: api.Via + "-status", Decide: s.statusOf(k)})
	k.table.OnChange(func(change cluster.Change[*binding]) {
		if b := change.New; change.Has && (!change.Had || change.Old.Subject != b.Subject) {
			s.queue.Add(b.secrets()...)
			s.accounts.Add(b.account())
			statuses.Add(b.Ref)
		}
	})
	s.accounts.Ask(api.Via, s.wishesOf(k))
	s.kinds = append(s.kinds, k)
}

func (k *kind) read(manifest *unstructured.Unstructured) (*binding, bool) {
	status, _ := manifest.Object["status"].(map[string]any)
	return &binding{
		Binding: k.Read(manifest), Subject: object.SubjectOf(k.Kind.GroupVersion().String(), k.Kind.Kind, manifest), kind: k,
		version: manifest.GetResourceVersion(), deleting: manifest.GetDeletionTimestamp() != nil, finalizers: manifest.GetFinalizers(), status: status,
	}, true
}

// secrets returns the Secret to make, then its former names.
func (b *binding) secrets() (refs []object.Ref) {
	for _, name := range b.SecretNames() {
		refs = append(refs, object.Ref{Kind: object.Secret, Namespace: b.Namespace, Name: name})
	}
	return refs
}

func (b *binding) account() object.Ref {
	return object.Ref{Kind: serviceaccount.Kind, Namespace: b.Namespace, Name: b.Spec.ServiceAccountName}
}

func (b *binding) delivery(destination object.Ref) plan.Delivery {
	return plan.Delivery{Source: b.Ref, Destination: destination, Via: b.kind.Via, Subject: b.Subject, State: route.Synced, Action: plan.None}
}

// owns reports whether a Secret, read with its body, names this very binding as an owner.
func (b *binding) owns(secret *route.Object) bool {
	return secret != nil && secret.Body != nil && slices.ContainsFunc(secret.Body.Owners, func(o metav1.OwnerReference) bool { return o.UID == b.UID })
}

// orphans reports whether the binding is being deleted with --cascade=orphan.
func (b *binding) orphans() bool {
	return b.deleting && slices.Contains(b.finalizers, metav1.FinalizerOrphanDependents)
}

// markedBy returns the instance that made or adopted this very Secret for a binding, if any did.
// Such a Secret has no source marker, which is how it differs from a copy.
func markedBy(secret *route.Object) string {
	if secret == nil || secret.Kind != object.Secret || secret.Marks != nil {
		return ""
	}
	if secret.Annotations[markBinding] == "" || secret.Annotations[object.MarkAddress] != secret.Address() {
		return ""
	}
	return secret.Annotations[object.MarkInstance]
}

// markBinding is the annotation that names a Secret's binding.
const markBinding = "pull.keyferry.dev/binding"
