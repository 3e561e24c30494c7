package cluster

import (
	"maps"
	"slices"
	"sync"
)

// Topic is one thing that a decision can depend on: a row, an index entry, a table's health.
type Topic struct {
	// Owner keeps the topics of different tables apart. It is a pointer.
	Owner any
	// Aspect, Namespace and Name mean what the owner wants them to.
	Aspect, Namespace, Name string
}

// Tracker knows which decisions read what, and wakes them when it changes. So no
// feature has to map its inputs' events to its destinations by hand.
type Tracker struct {
	// RowsFixed is set, before any decision, if no table will change again. Reads of tables are then not tracked.
	RowsFixed bool

	mu     sync.Mutex
	topics map[Topic]*audience
}

type audience struct {
	topic Topic
	// Most topics have one reader, which then costs no map.
	one    *Reader
	others map[*Reader]struct{}
}

func (a *audience) has(r *Reader) bool {
	_, ok := a.others[r]
	return ok || a.one == r
}

func (a *audience) add(r *Reader) {
	switch {
	case a.has(r):
	case a.one == nil:
		a.one = r
	case a.others == nil:
		a.others = map[*Reader]struct{}{r: {}}
	default:
		a.others[r] = struct{}{}
	}
}

func (a *audience) remove(r *Reader) (empty bool) {
	if delete(a.others, r); a.one == r {
		a.one = nil
	}
	return a.one == nil && len(a.others) == 0
}

// releaser is an Owner that holds something only while it has readers.
type releaser interface{ release(Topic) }

// Reader stands for one destination's decision. Reads take it as an argument; a nil Reader tracks nothing.
// It belongs to one goroutine at a time.
type Reader struct {
	tracker *Tracker
	wake    func(audience int)
	// now is what this decision has read; before, what the last one did.
	now, before []*audience
	polls       bool
}

// NewReader returns a Reader whose wake is called, with the number of readers
// that the same change wakes, when something it last read has changed.
func (t *Tracker) NewReader(wake func(audience int)) *Reader { return &Reader{tracker: t, wake: wake} }

// Begin starts a decision. What the last one read stays tracked until End.
func (r *Reader) Begin() {
	r.now, r.before, r.polls = r.before[:0], r.now, false
}

// Track records a dependency. Call it before reading, or a change in between is lost.
func (r *Reader) Track(topic Topic) {
	if r == nil {
		return
	}
	t := r.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.topics[topic]
	if a == nil {
		a = &audience{topic: topic}
		if t.topics == nil {
			t.topics = map[Topic]*audience{}
		}
		t.topics[topic] = a
	}
	a.add(r)
	if !slices.Contains(r.now[max(0, len(r.now)-smallSet):], a) {
		r.now = append(r.now, a)
	}
}

// smallSet is the size up to which searching a slice beats building a map.
const smallSet = 16

// Poll records that the decision depends on something that no watch reports, so it must be made again on the retry schedule.
func (r *Reader) Poll() {
	if r != nil {
		r.polls = true
	}
}

// Polls reports whether Poll was called since Begin.
func (r *Reader) Polls() bool { return r.polls }

// End drops the dependencies that this decision no longer has.
func (r *Reader) End() {
	stillRead := func(a *audience) bool { return slices.Contains(r.now, a) }
	if len(r.now) > smallSet {
		set := make(map[*audience]bool, len(r.now))
		for _, a := range r.now {
			set[a] = true
		}
		stillRead = func(a *audience) bool { return set[a] }
	}
	t := r.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range r.before {
		if !stillRead(a) && a.has(r) && a.remove(r) {
			delete(t.topics, a.topic)
			if owner, ok := a.topic.Owner.(releaser); ok {
				owner.release(a.topic)
			}
		}
	}
	clear(r.before)
	r.before = r.before[:0]
}

// Close drops all dependencies.
func (r *Reader) Close() {
	r.Begin()
	r.End()
}

// Wake tells the readers of some topics that they changed.
func (t *Tracker) Wake(topics ...Topic) {
	var readers []*Reader
	t.mu.Lock()
	for _, topic := range topics {
		if a := t.topics[topic]; a != nil {
			if a.one != nil {
				readers = append(readers, a.one)
			}
			readers = slices.AppendSeq(readers, maps.Keys(a.others))
		}
	}
	t.mu.Unlock()
	for _, reader := range readers {
		reader.wake(len(readers))
	}
}
