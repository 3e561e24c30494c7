package plan

import (
	"slices"
	"strings"

	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/route"
)

// Withdrawal is the finding that a source no longer wants what keyferry delivered.
type Withdrawal struct {
	// Delivery has the cause as its reason.
	Delivery
	// SourceGone is set if the source was deleted, and Keep if the data is to stay all the same.
	SourceGone, Keep bool
}

// review decides whether the source of something that we delivered still holds it.
// Only a clear withdrawal lets go; any doubt freezes.
func (p *Policy) review(d *Destination, claims []claim, choice *Choice) {
	held, marks := d.Existing, d.Existing.Marks
	standing := lapsed
	for _, c := range claims {
		if c.route.Fills == marks.Filled && c.route.Source == marks.Source {
			standing = max(standing, c.standing)
		}
	}
	if standing != lapsed || len(held.Problems) > 0 {
		choice.Frozen = standing != wanted
		return
	}

	delivery := Delivery{Source: marks.Source, Destination: d.Ref, Via: strings.Join(marks.Via, ","), Subject: held.Subject()}
	source, err := d.Source(marks.Source)
	if source != nil && !marks.Filled {
		delivery.Subject = source.Subject()
	}
	if err == nil {
		err = p.reasonToStay(d, source)
	}
	if err != nil {
		choice.Frozen = true
		choice.Others = append(choice.Others, delivery.Stopped(err))
		return
	}

	w := &Withdrawal{SourceGone: source == nil, Keep: (source == nil && (marks.Keep || d.LastWishWasKeep)) || p.leaves(d, source)}
	action, cause := Delete, "nothing that is permitted asks for it any more"
	if w.SourceGone {
		cause = "its source is gone"
	}
	switch {
	case w.Keep:
		action, cause = Update, cause+", and the data is kept"
	case marks.Filled:
		action, cause = Update, "access has ended, so the delivered keys are removed"
	case len(ownValues(held)) > 0:
		action, cause = Update, cause+", so the delivered keys are removed"
	}
	w.Delivery = delivery.Doing(action, cause)
	choice.Withdrawal = w
}

func (p *Policy) reasonToStay(d *Destination, source *route.Object) error {
	held := d.Existing
	for _, via := range held.Marks.Via {
		if p.switchedOff(via) {
			return route.Problemf(route.Orphaned, "it was delivered for %s, which is switched off, so it stays and is not updated; switch that on again, or remove it with: %s",
				route.Quote(via), RemovalCommand(held.Ref))
		}
	}
	if d.Doubt != nil && !held.Marks.Filled {
		return d.Doubt
	}
	for _, via := range held.Marks.Via {
		dialect := p.dialect(via)
		if dialect == nil {
			continue
		}
		if source != nil && len(source.Problems) > 0 && !held.Marks.Filled {
			return &source.Problems[0]
		}
		if source != nil && source.IsDelivered() && !held.Marks.Filled {
			return route.Problemf(route.Invalid, "%s now counts as a copy or a target, which is never passed on, so this copy of it stays and is not updated; "+
				"push that one's source instead, or remove it with: %s", source.Ref, RemovalCommand(held.Ref))
		}
		if dialect.Keeps != nil && !rejected(d) && dialect.Keeps(held, source) {
			return route.Problemf(route.Orphaned, "its source no longer provides it; as with %s, the data stays and is not updated; if it is not needed, remove it with: %s",
				via, RemovalCommand(held.Ref))
		}
	}
	return nil
}

func (p *Policy) leaves(d *Destination, source *route.Object) bool {
	return !rejected(d) && slices.ContainsFunc(d.Existing.Marks.Via, func(via string) bool {
		dialect := p.dialect(via)
		return dialect != nil && dialect.Leaves != nil && dialect.Leaves(d.Existing, source)
	})
}

// rejected reports whether the namespace refuses the copy's source with "!", which no dialect overrules.
func rejected(d *Destination) bool {
	marks := d.Existing.Marks
	return !marks.Filled && d.Namespace.AcceptFrom.Excludes(marks.Source.Namespace)
}

// ownValues returns what an object holds besides the keys that were delivered to it.
func ownValues(o *route.Object) object.Values {
	var delivered []string
	switch {
	case o.Body == nil:
		return nil
	case o.Marks != nil && !o.Marks.Merged:
		return nil
	case o.Marks != nil:
		delivered = o.Marks.Keys
	case o.Legacy != nil:
		delivered = o.Legacy.Keys
	case o.Pull != nil:
		delivered = o.Pull.Inherits
	}
	return slices.DeleteFunc(slices.Clone(o.Body.Values), func(v object.Value) bool { return slices.Contains(delivered, v.Key) })
}

// Withdrawn returns what is left of an object after a withdrawal, or nil if it is to be deleted.
func Withdrawn(held *route.Object, w *Withdrawal) *object.Object {
	values := ownValues(held)
	if !w.Keep && !held.Marks.Filled && len(values) == 0 {
		return nil
	}
	left := editable(&held.Object)
	if !w.Keep {
		uncarry(left, held.Marks)
		left.Body.Values = object.Sorted(append(values, object.Placeholders(left.Body.Type, values)...))
	}
	left.Unmark()
	// A target needs no such mark, and must not have it: its own keys would be lost to a push that took it up.
	if w.Keep && !held.Marks.Filled {
		left.Annotations[object.MarkKeptFrom] = held.Marks.Source.Address()
	}
	// It still asks, so it must stay visible under --watch=labelled.
	if held.Pull != nil {
		left.Labels[object.RoleLabel] = object.RoleTarget
	}
	return left
}
