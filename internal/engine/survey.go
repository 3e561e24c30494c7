package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"keyferry.dev/keyferry/internal/cluster"
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/plan"
	"keyferry.dev/keyferry/internal/sink"
)

const (
	surveyWorkers = 32
	// Chains are a few steps long. This only stops a cycle.
	surveyRounds = 20
)

// Survey is the sink.Host of commands that only look. It runs the controller's decisions on a snapshot, and no action.
type Survey struct {
	tracker *cluster.Tracker

	mu    sync.Mutex
	items map[surveyKey]*surveyed
	due   map[surveyKey]*surveyed
}

type surveyKey struct {
	sink *sink.Sink
	key  object.Ref
}

type surveyed struct {
	surveyKey
	reader *cluster.Reader
	step   sink.Step
	// planned is what the key was going to do when that was assumed done.
	planned []plan.Delivery
}

// NewSurvey returns an empty survey.
func NewSurvey(tracker *cluster.Tracker) *Survey {
	return &Survey{tracker: tracker, items: map[surveyKey]*surveyed{}, due: map[surveyKey]*surveyed{}}
}

type surveyQueue struct {
	survey *Survey
	sink   *sink.Sink
}

// Register implements sink.Host.
func (s *Survey) Register(k sink.Sink) sink.Queue { return surveyQueue{s, &k} }

// Go implements sink.Host.
func (s *Survey) Go(func(context.Context)) {}

// Outcomes implements sink.Host. They are only for writing statuses, which a survey doesn't.
func (s *Survey) Outcomes(*cluster.Reader, object.Subject) ([]plan.Delivery, bool) { return nil, false }

func (q surveyQueue) AddAfter(_ time.Duration, key object.Ref) { q.Add(key) }

func (q surveyQueue) Add(keys ...object.Ref) {
	s := q.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ref := range keys {
		key := surveyKey{q.sink, ref}
		if s.items[key] == nil {
			s.items[key] = &surveyed{surveyKey: key, reader: s.tracker.NewReader(func(int) { q.Add(ref) })}
		}
		s.due[key] = s.items[key]
	}
}

// Current returns how every delivery stands now.
func (s *Survey) Current(ctx context.Context) []plan.Delivery {
	s.tracker.RowsFixed = true
	s.decideDue(ctx)
	return s.deliveries()
}

// Planned is Current, with all that would follow from the actions too: a copy that is referenced in turn, say.
// It changes the snapshot.
func (s *Survey) Planned(ctx context.Context) []plan.Delivery {
	for range surveyRounds {
		s.decideDue(ctx)
		// As in the controller, withdrawals wait for all else.
		if !s.assume(false) && !s.assume(true) {
			break
		}
	}
	return s.deliveries()
}

func (s *Survey) decideDue(ctx context.Context) {
	for round := 0; round < surveyRounds && len(s.due) > 0 && ctx.Err() == nil; round++ {
		due := s.due
		s.due = map[surveyKey]*surveyed{}
		work := make(chan *surveyed, len(due))
		for _, it := range due {
			work <- it
		}
		close(work)
		var workers sync.WaitGroup
		for range surveyWorkers {
			workers.Go(func() {
				for it := range work {
					it.reader.Begin()
					it.step = it.sink.Decide(ctx, it.reader, it.key)
					it.reader.End()
				}
			})
		}
		workers.Wait()
	}
}

func (s *Survey) assume(withdrawals bool) bool {
	var assumptions []func()
	for _, it := range s.items {
		if it.step.Assume == nil || it.step.Withdraws != withdrawals {
			continue
		}
		for _, d := range it.step.Deliveries {
			// A further update adds nothing to what is already planned, but a later deletion does.
			repeats := func(p plan.Delivery) bool {
				return sameDelivery(p, d) && (d.Action == plan.Update || d.Action == p.Action)
			}
			if d.Acts() && !slices.ContainsFunc(it.planned, repeats) {
				it.planned = append(it.planned, d)
			}
		}
		assumptions = append(assumptions, it.step.Assume)
		it.step.Assume = nil
	}
	for _, assume := range assumptions {
		assume()
	}
	return len(assumptions) > 0
}

func sameDelivery(a, b plan.Delivery) bool {
	return a.Source == b.Source && a.Destination == b.Destination && a.Subject.Ref == b.Subject.Ref && a.Via == b.Via
}

func (s *Survey) deliveries() []plan.Delivery {
	all := make([]plan.Delivery, 0, len(s.items))
	for _, it := range s.items {
		all = append(all, it.planned...)
		for _, d := range it.step.Deliveries {
			if d.Stuck() || !slices.ContainsFunc(it.planned, func(p plan.Delivery) bool { return sameDelivery(p, d) }) {
				all = append(all, d)
			}
		}
	}
	slices.SortFunc(all, plan.Compare)
	return all
}
