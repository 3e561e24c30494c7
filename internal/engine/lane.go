package engine

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"keyferry.dev/keyferry/internal/object"
)

// laneWidth bounds the actions of one lane.
const laneWidth = 48

// lane keeps one namespace whose webhook hangs from holding every worker.
type lane struct {
	acting int
	// parked has the urgent keys first.
	parked []parkedKey
}

type parkedKey struct {
	key      object.Ref
	priority int
}

// enterLane parks the key if its lane is full. It is queued again when there is room.
func (q *queue) enterLane(name string, key object.Ref, it *item) (leave func(), ok bool) {
	if name == "" {
		return func() {}, true
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[name]
	if l == nil {
		l = &lane{}
		q.lanes[name] = l
	}
	if l.acting >= laneWidth {
		place := len(l.parked)
		if it.priority == urgent {
			place, _ = slices.BinarySearchFunc(l.parked, bulk, func(p parkedKey, priority int) int { return priority - p.priority })
		}
		l.parked = slices.Insert(l.parked, place, parkedKey{key, it.priority})
		return nil, false
	}
	l.acting++
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		// The last to leave frees all, since a key that is freed may find nothing left to do.
		freed := min(1, len(l.parked))
		if l.acting--; l.acting == 0 {
			freed = len(l.parked)
			delete(q.lanes, name)
		}
		for _, p := range l.parked[:freed] {
			q.waiting.AddWithOpts(priorityqueue.AddOpts{Priority: &p.priority}, p.key)
		}
		l.parked = l.parked[freed:]
	}, true
}
