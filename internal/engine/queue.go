package engine

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"keyferry.dev/keyferry/internal/cluster"
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/plan"
	"keyferry.dev/keyferry/internal/sink"
)

const (
	// A change that wakes at most this many keys goes ahead of bulk work.
	smallChange = 64
	// A key that acted this recently doesn't, so that a source in constant change can't starve the bulk.
	hotFor = time.Second

	bulk, urgent = 0, 1
)

// queue holds one sink's keys.
type queue struct {
	engine   *Engine
	sink     sink.Sink
	waiting  priorityqueue.PriorityQueue[object.Ref]
	shutDown func()
	window   *window
	depth    prometheus.Gauge

	mu    sync.Mutex
	items map[object.Ref]*item
	lanes map[string]*lane
}

// item is what the engine remembers of one key.
type item struct {
	reader *cluster.Reader

	// The queue's lock guards these.
	// due is set if the key waits for a worker, as opposed to a timer or a change.
	due, urgent, working, decided, withdrawing bool
	changedAt, actedAt                         time.Time
	// priority is that of the round under way, and outlasts a wait for the key's lane.
	priority int

	// These belong to whoever works on the key.
	withdrawnAt time.Time
	retries     int
	fight       fight

	// The board's lock guards this.
	deliveries []plan.Delivery
}

func newQueue(e *Engine, s sink.Sink) *queue {
	waiting := priorityqueue.New[object.Ref]("")
	return &queue{
		engine: e, sink: s, waiting: waiting, shutDown: sync.OnceFunc(waiting.ShutDown), window: newWindow(s.Workers),
		depth: e.metrics.queued.WithLabelValues(s.Name), items: map[object.Ref]*item{}, lanes: map[string]*lane{},
	}
}

// Add implements sink.Queue.
func (q *queue) Add(keys ...object.Ref) {
	for _, key := range keys {
		q.wake(key, len(keys))
	}
}

// AddAfter implements sink.Queue.
func (q *queue) AddAfter(delay time.Duration, key object.Ref) {
	q.waiting.AddWithOpts(priorityqueue.AddOpts{After: delay}, key)
}

func (q *queue) wake(key object.Ref, together int) {
	now, priority := time.Now(), bulk
	q.mu.Lock()
	defer q.mu.Unlock()
	it := q.itemLocked(key)
	if together <= smallChange && !it.working && now.Sub(it.actedAt) > hotFor && q.engine.running.Load() {
		priority = urgent
	}
	if it.changedAt.IsZero() {
		it.changedAt = now
	}
	q.markDueLocked(it)
	q.waiting.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, key)
	if priority == urgent && !it.urgent {
		it.urgent = true
		q.window.countUrgent(1)
	}
}

func (q *queue) markDueLocked(it *item) {
	if !it.due {
		it.due = true
		q.engine.metrics.busy.Inc()
		q.depth.Inc()
		q.engine.backlog.Add(1)
	}
}

func (q *queue) itemLocked(key object.Ref) *item {
	it := q.items[key]
	if it == nil {
		it = &item{}
		it.reader = q.engine.Tracker.NewReader(func(together int) { q.wake(key, together) })
		q.items[key] = it
		q.engine.undecided.Add(1)
	}
	return it
}

// run takes a key only once there is room for it, so that a late urgent one still goes first.
func (q *queue) run(ctx context.Context) {
	defer context.AfterFunc(ctx, q.shutDown)()
	var working sync.WaitGroup
	defer working.Wait()
	// Workers are reused: growing a new goroutine's stack for each key cost a tenth of a rotation's CPU.
	jobs := make(chan func())
	defer close(jobs)
	for q.window.awaitRoom(ctx) {
		key, shutdown := q.waiting.Get()
		if shutdown {
			return
		}
		leave := q.window.enter()
		it, changedAt := q.begin(key)
		job := func() {
			defer leave()
			defer q.waiting.Done(key)
			q.work(ctx, key, it, changedAt)
		}
		select {
		case jobs <- job:
		default:
			working.Go(func() {
				for ok := true; ok; job, ok = <-jobs {
					job()
				}
			})
		}
	}
}

// begin marks a key as being worked on, and returns when its oldest unanswered change came.
func (q *queue) begin(key object.Ref) (it *item, changedAt time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	it = q.itemLocked(key)
	q.markDueLocked(it)
	changedAt, it.changedAt = it.changedAt, time.Time{}
	if it.urgent {
		it.priority = urgent
		q.window.countUrgent(-1)
	}
	it.due, it.urgent, it.working = false, false, true
	q.depth.Dec()
	q.engine.backlog.Add(-1)
	return it, changedAt
}

// outcome is what is left to do about a key after one round.
type outcome struct {
	// again decides at once; after, if positive, later.
	again bool
	after time.Duration
	acted bool
	// owed is set if the change that woke the key hasn't been delivered yet.
	owed bool
	// parked is set if the key waits for its lane.
	parked bool
	forget bool
}

func (q *queue) end(key object.Ref, it *item, changedAt time.Time, o outcome) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.engine.metrics.busy.Dec()
	if it.working = false; !o.parked {
		it.priority = bulk
	}
	if !it.decided && !o.parked {
		it.decided = true
		q.engine.undecided.Add(-1)
	}
	if o.acted {
		it.actedAt = time.Now()
	}
	if o.owed && !changedAt.IsZero() {
		it.changedAt = changedAt
	}
	// A withdrawal that waits out its grace is work still to come.
	if it.withdrawing {
		defer q.engine.metrics.busy.Dec()
	}
	if it.withdrawing = !it.withdrawnAt.IsZero() && it.retries == 0; it.withdrawing {
		q.engine.metrics.busy.Inc()
	}
	switch {
	case o.again:
		q.markDueLocked(it)
		q.waiting.Add(key)
	case o.parked:
		q.markDueLocked(it)
	case o.after > 0:
		q.AddAfter(o.after, key)
	case o.forget && !it.due:
		it.reader.Close()
		delete(q.items, key)
	}
}
