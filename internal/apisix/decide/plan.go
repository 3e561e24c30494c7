package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"keyferry.dev/keyferry/internal/apisix/admin"
)

// World is all that one gateway's plan depends on.
type World struct {
	Owner Owner
	Adopt bool
	Now   time.Time

	Requests []Request
	// Doubt says why a referrer might exist though Requests lacks it, or nothing.
	Doubt   func(Referrer) string
	Access  func(Referrer, types.NamespacedName) Access
	Content func(types.NamespacedName) Content

	// Objects, Rewritten and LastGood are by id.
	Objects map[string]admin.SSL
	// Rewritten objects were written by someone else, who may have changed the key, which can't be compared.
	Rewritten map[string]bool
	LastGood  map[string]Material
}

// Step is the verdict on one SSL object.
type Step struct {
	ID       string
	Referrer Referrer
	Secret   types.NamespacedName

	// State is what holds once the action is done, and Reason says why if that isn't Synced.
	State    State
	Reason   string
	Warnings []Warning

	Action Action
	// SSL is to be uploaded, with Material's key, unless the action is None or Delete.
	SSL      admin.SSL
	Material Material
	// Replaces are objects to delete once SSL is in place.
	Replaces []string
	// Asked is false for an object that no referrer asks for.
	Asked bool
}

// Warning is something wrong with a certificate that is served all the same.
type Warning struct{ Reason, Message string }

// The reasons of warnings.
const (
	Expiry    = "CertificateExpiry"
	Uncovered = "HostNotCovered"
	Ambiguous = "HostAmbiguous"
)

// note records a step's first problem.
func (s *Step) note(state State, reason string) {
	if s.State == Synced {
		s.State, s.Reason = state, reason
	}
}

// want is a request on its way to becoming a step.
type want struct {
	Step
	request   Request
	hosts     []string
	hasObject bool
	adopts    []string
}

type planner struct {
	*World
	ids      []string
	marked   map[string]marks
	wants    []*want
	wantAt   map[string]*want
	wantsOf  map[Referrer][]*want
	adopters map[string]*want
}

// Plan returns a step for each request, oldest first, and one for each of the owner's objects that has none.
func Plan(world *World) []Step {
	p := &planner{
		World: world, ids: slices.Sorted(maps.Keys(world.Objects)),
		marked: map[string]marks{}, wantAt: map[string]*want{}, wantsOf: map[Referrer][]*want{}, adopters: map[string]*want{},
	}
	for id, ssl := range p.Objects {
		if found, ours := p.Owner.read(ssl); ours {
			p.marked[id] = found
		}
	}
	for _, request := range slices.SortedFunc(slices.Values(p.Requests), olderFirst) {
		p.add(request)
	}
	if p.Adopt {
		p.findAdopters()
	}
	claims := p.claim()

	steps := make([]Step, 0, len(p.wants))
	for _, w := range p.wants {
		if w.Material.Pair == nil {
			p.freeze(w)
		} else {
			claims.award(w)
			p.serve(w)
		}
		steps = append(steps, w.Step)
	}
	for _, id := range p.ids {
		if found, ours := p.marked[id]; ours && p.wantAt[id] == nil {
			steps = append(steps, p.withdraw(id, found))
		}
	}
	return steps
}

func (p *planner) add(request Request) {
	id := p.Owner.ID(request.Referrer, request.Secret)
	w := &want{Step: Step{ID: id, Referrer: request.Referrer, Secret: request.Secret, State: Synced, Action: None, Asked: true}, request: request, hosts: request.Hosts()}
	p.wants, p.wantAt[id], p.wantsOf[w.Referrer] = append(p.wants, w), w, append(p.wantsOf[w.Referrer], w)

	// Only keyferry comes up with this id, so an object there that lost its labels has drifted.
	existing, exists := p.Objects[id]
	w.hasObject = exists && !p.Owner.isAnothers(existing)
	if flaw := request.flaw(w.hosts); flaw != "" {
		w.note(Invalid, flaw)
	} else if exists && !w.hasObject {
		w.note(Conflict, fmt.Sprintf("SSL object %s belongs to another entry or instance on the same gateway", id))
	} else {
		p.gather(&w.Step, request)
	}
}

// freeze leaves an object as it is, unless the right to what it holds is gone.
func (p *planner) freeze(w *want) {
	if !w.hasObject {
		return
	}
	found, ours := p.marked[w.ID]
	if ours && (p.revoked(w.Referrer, found.pair) || p.revoked(w.Referrer, found.ca)) {
		w.Action = Delete
	} else {
		w.Reason += lastGoodStays
	}
}

const lastGoodStays = "; the last good certificate stays in service"

func (p *planner) serve(w *want) {
	if len(w.Material.Hosts) == 0 {
		if w.hasObject {
			w.Action = Delete
		}
		return
	}
	if w.State != Synced && w.State != Conflict {
		w.Reason += lastGoodStays
	}
	pair := w.Material.Pair
	if dates := pair.Validity(p.Now); dates != "" {
		w.Warnings = append(w.Warnings, Warning{Expiry, fmt.Sprintf("the certificate from Secret %s %s", w.Secret, dates)})
	}
	if hosts := pair.Uncovered(w.Material.Hosts); len(hosts) > 0 {
		w.Warnings = append(w.Warnings, Warning{Uncovered, fmt.Sprintf("the certificate from Secret %s doesn't cover %s", w.Secret, strings.Join(hosts[:min(len(hosts), 5)], ", "))})
	}

	w.SSL = p.build(&w.Step, w.request)
	w.Replaces = slices.DeleteFunc(w.adopts, func(id string) bool { return !covers(w.SSL.SNIs, p.Objects[id].Hosts()) })
	existing := p.Objects[w.ID]
	switch {
	case len(w.Replaces) > 0:
		w.Action = Adopt
	case !w.hasObject:
		w.Action = Create
	case p.Rewritten[w.ID] || drifted(w.SSL, existing):
		w.Action = Update
	}
	for key, value := range existing.Labels {
		if !isOurLabel(key) && value != "" {
			w.SSL.Labels[key] = value
		}
	}
}

func covers(hosts, others []string) bool {
	return !slices.ContainsFunc(others, func(host string) bool { return !slices.Contains(hosts, host) })
}

// withdraw decides on an object that nothing asks for.
func (p *planner) withdraw(id string, found marks) Step {
	step := Step{ID: id, Referrer: found.referrer, Secret: found.pair.Secret, State: Synced, Action: None}
	if found.gateway != p.Owner.Gateway {
		step.note(Orphaned, fmt.Sprintf("SSL object %s was made for the entry %q, which is no longer configured; delete it by hand", id, found.gateway))
	} else if doubt := p.Doubt(found.referrer); doubt != "" {
		step.note(Failed, doubt+lastGoodStays)
	} else if !p.awaitsSuccessor(id, found.referrer) {
		step.Action = Delete
	}
	return step
}

// awaitsSuccessor reports whether an Ingress has moved one of the object's hosts to a Secret that isn't in service yet.
func (p *planner) awaitsSuccessor(id string, referrer Referrer) bool {
	for _, host := range p.Objects[id].Hosts() {
		asks := func(w *want) bool { return slices.Contains(w.hosts, host) }
		serves := func(w *want) bool { return w.hasObject && slices.Contains(p.Objects[w.ID].Hosts(), host) }
		if slices.ContainsFunc(p.wantsOf[referrer], asks) && !slices.ContainsFunc(p.wantsOf[referrer], serves) {
			return true
		}
	}
	return false
}
