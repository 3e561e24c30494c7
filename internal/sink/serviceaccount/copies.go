package serviceaccount

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keyferry.dev/keyferry/internal/cluster"
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/plan"
	"keyferry.dev/keyferry/internal/route"
	"keyferry.dev/keyferry/internal/sink/copies"
)

const viaCopy = "copy"

// ListCopies serves keyferry.dev/service-accounts. A copy's markers only say where
// to look: what is listed is decided from its source, like the copy itself.
func (s *Sink) ListCopies(delivered *copies.Sink) {
	s.env.Objects.OnChange(s.copyChanged)
	s.Ask(viaCopy, func(ctx context.Context, r *cluster.Reader, account *Account) ([]Wish, error) {
		var wishes []Wish
		names := s.candidates(r, account)
		if names != nil {
			// Not nil, so that the account stays tracked even if it matches nothing yet.
			wishes = []Wish{}
		}
		for _, name := range names {
			res, err := delivered.Resolve(ctx, r, secretRef(account, name))
			if err != nil {
				wishes = append(wishes, Wish{Secret: name})
			} else if wish, ok := wishForCopy(res, account); ok {
				wishes = append(wishes, wish)
			}
		}
		return wishes, nil
	})
}

func (s *Sink) copyChanged(change cluster.Change[*route.Object]) {
	namesAccounts := func(o *route.Object) bool { return o != nil && o.Marks != nil && o.Marks.ServiceAccounts != "" }
	if !namesAccounts(change.New) || namesAccounts(change.Old) {
		return
	}
	var refs []object.Ref
	for _, account := range s.Accounts.Lookup(nil, change.Key.Namespace) {
		refs = append(refs, account.Ref)
	}
	s.Add(refs...)
}

// candidates are the copies that may want the account, and those that it lists because they once did.
func (s *Sink) candidates(r *cluster.Reader, account *Account) (names []string) {
	for _, secret := range s.env.Objects.PullSecrets(r, account.Namespace) {
		names = append(names, secret.Name)
	}
	for name, author := range account.Added {
		if author == (Author{s.env.Policy.Instance, viaCopy}) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// wishForCopy is false if the copy clearly doesn't belong on the account.
func wishForCopy(res *copies.Resolution, account *Account) (Wish, bool) {
	hold, existing := Wish{Secret: res.Ref.Name}, res.Existing
	if res.Choice.Routes == nil {
		// The entry lasts as long as a copy that is frozen, kept, or still to be taken back.
		kept := existing != nil && existing.Annotations[object.MarkKeptFrom] != ""
		return hold, res.Frozen || res.Withdrawal != nil || res.Doubt != nil || kept
	}
	i := slices.IndexFunc(res.Choice.Routes, func(r route.Route) bool { return r.ServiceAccounts.Matches(account.Name) })
	if i < 0 {
		// Another route may still want it, if one can't be read or has a fault.
		return hold, res.Doubt != nil || slices.ContainsFunc(res.Others, func(d plan.Delivery) bool {
			return d.Source == res.Choice.Source.Ref && (d.State == route.Invalid || d.State == route.Failed)
		})
	}
	if existing == nil || existing.Body == nil || existing.Marks == nil || existing.Marks.Source != res.Choice.Source.Ref {
		return hold, true
	}
	wish := Wish{Secret: res.Ref.Name, Add: true, Delivery: plan.Along(&res.Choice.Routes[i], account.Ref)}
	if kind := existing.Body.Type; kind != corev1.SecretTypeDockerConfigJson && kind != corev1.SecretTypeDockercfg {
		wish.Add, wish.Delivery = false, wish.Delivery.Stopped(route.Problemf(route.Invalid,
			"%s has type %s, which the kubelet can't pull with; deliver a %s Secret with its key %s, or name no ServiceAccounts",
			res.Ref.Name, route.Quote(string(kind)), corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey))
	}
	return wish, true
}
