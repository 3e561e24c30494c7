package pullsecret

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"keyferry.dev/keyferry/internal/cluster"
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/plan"
	"keyferry.dev/keyferry/internal/registry"
	"keyferry.dev/keyferry/internal/route"
	"keyferry.dev/keyferry/internal/sink"
)

// statusOf decides what is written to the bindings themselves: their status, and the end of an old finalizer.
func (s *Sink) statusOf(k *kind) func(context.Context, *cluster.Reader, object.Ref) sink.Step {
	return func(ctx context.Context, r *cluster.Reader, ref object.Ref) sink.Step {
		b, exists := k.table.Get(r, ref.Namespace, ref.Name)
		if !exists {
			return sink.Step{}
		}
		if b.deleting {
			return s.release(ctx, r, b)
		}
		step := sink.Step{Keep: true}
		report, ok := s.report(r, b)
		if !ok {
			return step
		}
		if want := k.Status(b.status, report); !equality.Semantic.DeepEqual(want, b.status) {
			step.Goal = fmt.Sprint(b.Generation, report.Reason, report.Expires.Unix())
			step.Act = func(ctx context.Context) error { return s.patch(ctx, b, "/status", want, "status") }
		}
		return step
	}
}

// report is false while there is nothing new to say, or if another instance serves the binding.
func (s *Sink) report(r *cluster.Reader, b *binding) (registry.Report, bool) {
	report := registry.Report{Generation: b.Generation, Now: s.env.Clock.Now()}
	secret := s.env.Objects.Cached(r, b.secrets()[0])
	switch markedBy(secret) {
	case "":
	case s.env.Policy.Instance:
		if b.owns(secret) {
			report.SecretName = secret.Name
			report.Minted, report.Expires = b.Dates(secret.Annotations)
		}
	default:
		return report, false
	}
	outcomes, settled := s.env.Outcomes(r, b.Subject)
	outcomes = slices.DeleteFunc(outcomes, func(d plan.Delivery) bool { return d.Subject != b.Subject })
	if stuck := slices.DeleteFunc(slices.Clone(outcomes), func(d plan.Delivery) bool { return !d.Stuck() }); len(stuck) > 0 {
		worst := slices.MinFunc(stuck, plan.ByUrgency)
		reason, message := registry.ReasonIn(worst.Reason)
		report.Reason, report.Message = cmp.Or(string(reason), string(worst.State)), message
		return report, settled
	}
	synced := func(destination object.Ref) bool {
		return slices.ContainsFunc(outcomes, func(d plan.Delivery) bool { return d.Destination == destination && d.State == route.Synced })
	}
	// An adopted Secret is synced for a moment before it gets its first token.
	return report, settled && report.Expires.After(report.Now) && synced(b.secrets()[0]) && synced(b.account())
}

// release removes the finalizer of the tool that keyferry replaces, once the binding's Secrets have gone.
func (s *Sink) release(ctx context.Context, r *cluster.Reader, b *binding) sink.Step {
	step := sink.Step{Keep: true}
	if !slices.Contains(b.finalizers, b.kind.Finalizer) {
		return step
	}
	for _, secret := range b.secrets() {
		p, err := s.look(ctx, r, secret)
		if err != nil {
			return sink.Doubt(b.delivery(secret), err)
		}
		if b.owns(p.existing) && !p.existing.Deleting && !b.orphans() {
			return step
		}
	}
	left := slices.DeleteFunc(slices.Clone(b.finalizers), func(f string) bool { return f == b.kind.Finalizer })
	step.Deliveries = []plan.Delivery{b.delivery(b.Ref).Doing(plan.Update, "it loses the finalizer "+b.kind.Finalizer)}
	step.Act = func(ctx context.Context) error { return s.patch(ctx, b, "/metadata/finalizers", left) }
	return step
}

// patch sets one field of a binding, provided that it is still at the version that the decision saw.
func (s *Sink) patch(ctx context.Context, b *binding, path string, value any, subresource ...string) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	body, err := json.Marshal([]operation{{"replace", "/metadata/resourceVersion", b.version}, {"add", path, value}})
	if err != nil {
		return err
	}
	return b.kind.table.Patch(ctx, b.Ref, types.JSONPatchType, body, subresource...)
}
