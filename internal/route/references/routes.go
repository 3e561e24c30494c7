package references

import (
	"cmp"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/route"
)

// World is what must be known beyond the referrer itself. Each answer is the
// last that is known, and comes with an error if it can't be trusted.
type World interface {
	// Doubt is about the objects of a kind in a namespace.
	Doubt(kind Kind, namespace string) error
	// GatewayController is empty if the class doesn't exist.
	GatewayController(class string) (string, error)
	// Gateway is nil if it doesn't exist, and so is Namespace.
	Gateway(namespace, name string) (*Referrer, error)
	Namespace(name string) (*route.Namespace, error)
	IsDefaultIngressClass(name string) (bool, error)
	Granted(from schema.GroupKind, namespace string, target object.Ref) (bool, error)
}

// Routes returns what a referrer asks this entry to put under one name. With an error, it may ask for more.
// Nothing here looks at a Secret, so no refusal depends on whether one exists.
func (e *Entry) Routes(w World, referrer *Referrer, name string) ([]route.Route, error) {
	served, doubt := e.serves(w, referrer)
	if !served {
		return nil, doubt
	}
	var routes []route.Route
	for _, u := range referrer.usesNamed(name) {
		if !e.takes(referrer, u) || slices.ContainsFunc(routes, func(r route.Route) bool { return r.Source == u.source }) {
			continue
		}
		r := e.route(referrer.Subject, u)
		err := cmp.Or(doubt, w.Doubt(referrer.Kind, referrer.Subject.Namespace))
		if err == nil {
			r.NeedsOffer, err = e.consent(w, referrer, u.source)
		}
		if err != nil {
			r.Problem = problemOf(err)
		}
		routes = append(routes, r)
	}
	return routes, doubt
}

// serves reports whether a referrer is this entry's proxy's.
func (e *Entry) serves(w World, r *Referrer) (bool, error) {
	switch r.Kind.Family {
	case Gateways:
		controller, doubt := w.GatewayController(r.class)
		return slices.Contains(e.gatewayControllers, controller), doubt
	case ListenerSets:
		parent, doubt := w.Gateway(r.parent.Namespace, r.parent.Name)
		if parent == nil {
			return false, doubt
		}
		served, err := e.serves(w, parent)
		return served, cmp.Or(doubt, err)
	case BackendTLSPolicies:
		return slices.ContainsFunc(r.acceptedBy, func(name string) bool { return slices.Contains(e.gatewayControllers, name) }), nil
	case Ingresses:
		if r.class != "" {
			return slices.Contains(e.ingressClasses, r.class), nil
		}
		var doubt error
		for _, class := range e.ingressClasses {
			isDefault, err := w.IsDefaultIngressClass(class)
			if doubt = cmp.Or(doubt, err); isDefault {
				return true, doubt
			}
		}
		return false, doubt
	default:
		return e.Reads(r.Kind), nil
	}
}

// consent returns an error unless everyone concerned agrees to a reference, or the source alone
// still has to: then it returns the namespace that the source must offer itself to.
func (e *Entry) consent(w World, r *Referrer, source object.Ref) (needsOffer string, err error) {
	own := r.Subject.Namespace
	if r.Kind.Family == ListenerSets {
		if err := attachment(w, r); err != nil {
			return "", err
		}
	}
	gatewayAPI := r.Kind.Group == GatewayGroup
	if own == "" || own == source.Namespace || (e.waivesConsent && !gatewayAPI) {
		return "", nil
	}
	granted, err := w.Granted(schema.GroupKind{Group: r.Kind.Group, Kind: r.Kind.Name}, own, source)
	switch {
	case granted || err != nil:
		return "", err
	case !gatewayAPI:
		return own, nil
	}
	return "", route.Problemf(route.Refused, "no ReferenceGrant in namespace %s lets a %s in namespace %s refer to %s %s; that namespace's owner can add one",
		source.Namespace, r.Kind.Name, own, source.Kind, source.Name)
}

func problemOf(err error) *route.Problem {
	if problem, ok := errors.AsType[*route.Problem](err); ok {
		return problem
	}
	return &route.Problem{State: route.Failed, Reason: err.Error()}
}

// Faults returns the references of one of this entry's referrers that name nothing.
func (e *Entry) Faults(w World, referrer *Referrer) (problems []*route.Problem) {
	if served, _ := e.serves(w, referrer); !served {
		return nil
	}
	for _, f := range referrer.faults {
		if e.follows(referrer, f.path) {
			problems = append(problems, &route.Problem{State: route.Invalid, Reason: f.reason})
		}
	}
	return problems
}

// Unreadable returns an error if one of this entry's paths doesn't fit a referrer, which may therefore still want a copy.
func (e *Entry) Unreadable(referrer *Referrer) error {
	for _, f := range referrer.faults {
		if f.unreadable && e.follows(referrer, f.path) {
			return route.Problemf(route.Invalid, "%s may still refer to it, so it stays and is not updated: %s", referrer.Subject.Ref, f.reason)
		}
	}
	return nil
}
