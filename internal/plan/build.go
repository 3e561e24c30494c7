package plan

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/route"
)

// Change is what a destination should become, and how it gets there.
type Change struct {
	Action Action
	Want   *object.Object
	// Reason names the keys that change.
	Reason string
}

// Build works out the change that a choice calls for. The source has its data;
// existing is nil or has a body, in which digests are enough.
func (p *Policy) Build(choice *Choice, destination object.Ref, source *object.Object, existing *route.Object) (Change, error) {
	first := &choice.Routes[0]
	delivered, err := Deliverable(source, first.Keys, destination.Kind)
	if err != nil {
		return Change{}, err
	}
	if first.TextOnly {
		delivered = slices.DeleteFunc(slices.Clone(delivered), func(v object.Value) bool {
			original, _ := source.Body.Values.Get(v.Key)
			return original.Binary
		})
	}
	var want *object.Object
	if existing == nil {
		want = editable(&object.Object{Ref: destination, Body: &object.Body{}})
	} else {
		want = editable(&existing.Object)
		uncarry(want, existing.Marks)
	}
	if choice.Adopt {
		// The old tool may have carried over the source's wishes, and kubectl's record of its values.
		cloned := existing.Legacy != nil && !first.Merge
		maps.DeleteFunc(want.Annotations, func(key, _ string) bool {
			return strings.HasPrefix(key, object.Prefix) || (cloned && key == corev1.LastAppliedConfigAnnotation)
		})
	}

	marks := object.Marks{Source: source.Ref, Instance: p.Instance, Via: choice.Via, Filled: first.Fills, Merged: first.Merge}
	values := delivered
	if first.Merge {
		marks.Keys = delivered.Keys()
		if existing != nil {
			own := slices.DeleteFunc(ownValues(existing), func(v object.Value) bool { return delivered.Has(v.Key) })
			values = object.Sorted(append(own, delivered...))
		}
	}
	if first.Fills {
		values = object.Sorted(slices.Concat(values, object.Placeholders(want.Body.Type, values)))
	} else if destination.Kind == object.Secret {
		want.Body.Type = source.Body.Type
		if source.Kind != object.Secret || len(object.Placeholders(source.Body.Type, values)) > 0 {
			want.Body.Type = corev1.SecretTypeOpaque
		}
	}
	want.Body.Values = values
	if choice.Adopt && existing.Legacy != nil && existing.Legacy.UID != "" && existing.Legacy.UID != source.UID && !values.Equal(existing.Body.Values) {
		return Change{}, route.Problemf(route.Orphaned, "its markers name another object than today's %s (an earlier one, or one in another cluster) "+
			"and its data differs, so it is left alone; to have it replaced, remove it with: %s", source.Ref, RemovalCommand(existing.Ref))
	}
	for i := range choice.Routes {
		p.carry(want, &marks, &choice.Routes[i], source, delivered)
	}
	want.Mark(marks)
	return compare(want, existing, choice)
}

// Deliverable returns the values that a source gives to a destination of a kind. Keys is nil for all of them.
func Deliverable(source *object.Object, keys []route.KeyMapping, kind string) (object.Values, error) {
	if what, never := object.Undeliverable(source.Body.Type); never {
		return nil, route.Problemf(route.Refused, "%s is %s, which is never delivered; remove the request for it", source.Ref, what)
	}
	if keys == nil && kind == source.Kind {
		return source.Body.Values, nil
	}
	var values []object.Value
	if keys == nil {
		values = slices.Clone(source.Body.Values)
	}
	for _, key := range keys {
		value, ok := source.Body.Values.Get(key.From)
		if !ok {
			return nil, route.Problemf(route.Invalid, "%s has no key %s; add it, or take it out of the keys to deliver", source.Ref, route.Quote(key.From))
		}
		value.Key = key.To
		values = append(values, value)
	}
	if kind != source.Kind {
		for i := range values {
			values[i].Binary = kind == object.ConfigMap && !utf8.Valid(values[i].Data)
		}
	}
	return object.Sorted(values), nil
}

func editable(o *object.Object) *object.Object {
	edited, body := *o, *o.Body
	edited.Body = &body
	edited.Labels, edited.Annotations = writable(o.Labels), writable(o.Annotations)
	return &edited
}

func writable(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return maps.Clone(m)
}

func (p *Policy) carry(want *object.Object, marks *object.Marks, r *route.Route, source *object.Object, delivered object.Values) {
	carry := func(to, from map[string]string, record *[]string, chosen func(string) bool) {
		for key, value := range from {
			if chosen(key) {
				to[key] = value
				*record = append(*record, key)
			}
		}
	}
	carry(want.Labels, source.Labels, &marks.Labels, func(key string) bool { return r.Labels.Matches(key) && p.mayCarry(key) })
	carry(want.Annotations, source.Annotations, &marks.Annotations, func(key string) bool { return r.Annotations.Matches(key) && p.mayCarry(key) })
	if r.Stamp != nil {
		labels, annotations := r.Stamp(source, delivered.Keys())
		all := func(string) bool { return true }
		carry(want.Labels, labels, &marks.Labels, all)
		carry(want.Annotations, annotations, &marks.Annotations, all)
	}
	marks.Keep = marks.Keep || r.Keep
	if marks.ServiceAccounts == "" {
		marks.ServiceAccounts = r.ServiceAccounts.String()
	}
}

func uncarry(o *object.Object, marks *object.Marks) {
	if marks == nil {
		return
	}
	for _, key := range marks.Labels {
		delete(o.Labels, key)
	}
	for _, key := range marks.Annotations {
		delete(o.Annotations, key)
	}
}

func compare(want *object.Object, existing *route.Object, choice *Choice) (Change, error) {
	if existing == nil {
		return Change{Create, want, describeKeys(want.Body.Values.Keys())}, nil
	}
	var changed []string
	if !want.Body.Values.Equal(existing.Body.Values) {
		changed = want.Body.Values.Changed(existing.Body.Values)
	}
	inPlace := want.Body.Type == existing.Body.Type && (changed == nil || !existing.Body.Immutable)
	switch {
	case !inPlace && choice.Routes[0].Fills:
		return Change{}, route.Problemf(route.Conflict, "%s is immutable, so it can't be filled; create it again without immutable", want.Ref)
	case !inPlace:
		want.Body.Immutable = false
		return Change{Recreate, want, "its type changes, or it is immutable; " + describeKeys(changed)}, nil
	case choice.Adopt:
		return Change{Adopt, want, describeKeys(changed)}, nil
	case changed != nil || !maps.Equal(want.Labels, existing.Labels) || !maps.Equal(want.Annotations, existing.Annotations):
		return Change{Update, want, describeKeys(changed)}, nil
	}
	return Change{Action: None}, nil
}

func describeKeys(keys []string) string {
	const most = 20
	if len(keys) == 0 {
		return "no key changes"
	}
	if len(keys) > most {
		keys = append(keys[:most:most], "…")
	}
	return "keys: " + strings.Join(keys, ", ")
}
