package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/route"
)

const (
	sweepPageSize = 100
	sweepRetry    = 10 * time.Second
)

// Sweeper labels the objects that concern keyferry but that --watch=labelled
// can't see. The labels are its only state, so a sweep that is killed loses nothing.
type Sweeper struct {
	objects  *Objects
	results  *prometheus.CounterVec
	finished prometheus.Gauge
}

// NewSweeper registers the sweep's metrics.
func NewSweeper(o *Objects) *Sweeper {
	metrics := promauto.With(o.cluster.Metrics)
	return &Sweeper{
		objects: o,
		results: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "keyferry_sweep_objects_total", Help: "Unlabelled objects that sweeps have looked at, by result: skipped, labelled or failed.",
		}, []string{"result"}),
		finished: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "keyferry_sweep_last_success_timestamp_seconds", Help: "When the last whole sweep ended.",
		}),
	}
}

// Run sweeps now and then at an interval, until ctx ends.
func (s *Sweeper) Run(ctx context.Context, every time.Duration) {
	log := s.objects.cluster.Log
	for retry := sweepRetry; ; {
		pause := every
		if err := s.sweep(ctx); err == nil {
			retry = sweepRetry
			if !s.objects.swept.Swap(true) {
				s.objects.cluster.Tracker.Wake(Topic{Owner: &s.objects.swept})
			}
			s.finished.SetToCurrentTime()
		} else if ctx.Err() == nil {
			pause = min(every, retry)
			retry = 2 * pause
			log.Warn("sweep failed, and will be repeated", "error", err.Error())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// Unswept returns an error while --watch=labelled may still hide older sources.
func (o *Objects) Unswept(r *Reader) error {
	if !o.cluster.Labelled {
		return nil
	}
	if r.Track(Topic{Owner: &o.swept}); o.swept.Load() {
		return nil
	}
	return route.Problemf(route.Pending, "waiting for the first sweep to label older sources")
}

func (s *Sweeper) sweep(ctx context.Context) error {
	scopes := s.objects.cluster.Namespaces
	if len(scopes) == 0 {
		scopes = []string{metav1.NamespaceAll}
	}
	var failures []error
	for _, kind := range object.Kinds {
		for _, scope := range scopes {
			failures = append(failures, s.sweepKind(ctx, kind, scope))
		}
	}
	return errors.Join(failures...)
}

func (s *Sweeper) sweepKind(ctx context.Context, kind, namespace string) error {
	c := s.objects.cluster
	options := metav1.ListOptions{LabelSelector: unlabelled.String(), Limit: sweepPageSize}
	var scanned, labelled int
	var lastFailure error
	for pages := 1; ; pages++ {
		bounded, cancel := context.WithTimeout(ctx, 2*requestTimeout)
		page, err := c.metadata.Resource(resourceOf(kind)).Namespace(namespace).List(bounded, options)
		cancel()
		if err != nil {
			return Plain(err)
		}
		for i := range page.Items {
			result := "skipped"
			found := s.objects.slim(object.From(kind, &page.Items[i]))
			if found.WantedRole() != "" {
				if err := s.labelCurrent(ctx, found); err != nil {
					result, lastFailure = "failed", fmt.Errorf("labelling %s: %w", found.Ref, err)
				} else {
					result = "labelled"
					labelled++
				}
			}
			s.results.WithLabelValues(result).Inc()
		}
		scanned += len(page.Items)
		if options.Continue = page.Continue; page.Continue == "" {
			c.Log.Info("sweep finished", "kind", kind, "namespace", namespace, "scanned", scanned, "labelled", labelled)
			return lastFailure
		}
		if pages%50 == 0 {
			c.Log.Info("sweep is under way", "kind", kind, "namespace", namespace, "scanned", scanned, "labelled", labelled)
		}
	}
}

// labelCurrent looks again at an object that has changed since its page was read.
func (s *Sweeper) labelCurrent(ctx context.Context, o *route.Object) (err error) {
	for range 5 {
		if err = s.objects.label(ctx, o, o.WantedRole()); !errors.Is(err, ErrStale) {
			break
		}
		var readErr error
		if o, readErr = s.objects.peek(ctx, o.Ref); o == nil || o.Labels[object.RoleLabel] != "" || o.WantedRole() == "" {
			return readErr
		}
	}
	return err
}

// label gives a role to an object that had none at the version we saw. That condition is what keeps an existing role from being overwritten.
func (o *Objects) label(ctx context.Context, unlabelled *route.Object, role string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"labels":{%q:%q}}}`, unlabelled.Version, object.RoleLabel, role)
	labelled, err := o.cluster.metadata.Resource(resourceOf(unlabelled.Kind)).Namespace(unlabelled.Namespace).
		Patch(ctx, unlabelled.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "keyferry"})
	// Copies and targets are held whole, which this answer isn't.
	if err == nil && role == object.RoleSource {
		o.tables[unlabelled.Kind].Wrote(labelled)
	}
	return Routine(Plain(err))
}
