// Package livewatch runs a client-go reflector and knows whether it is alive.
// Left alone, a reflector retries for ever in silence, and waits for ever on a stream that has stalled.
package livewatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Limits say how long each kind of trouble is borne.
type Limits struct {
	// Request bounds a list, and the opening of a watch.
	Request time.Duration
	// Quiet is how long a watch may say nothing before it is replaced.
	Quiet time.Duration
	// Unready is how long there may be no working watch.
	Unready time.Duration
	// Dead is how long there may be none although the API server answers.
	Dead time.Duration
}

// DefaultLimits allow for an API server that sends a bookmark about once a minute.
var DefaultLimits = Limits{Request: 30 * time.Second, Quiet: 90 * time.Second, Unready: 30 * time.Second, Dead: 2 * time.Minute}

// proving is how long a watch with no events must stay open to count as working.
const proving = time.Second

// Watch keeps a store filled. Set its fields, then call Run.
type Watch struct {
	List   cache.ListWithContextFunc
	Open   cache.WatchFuncWithContext
	Limits Limits
	// OnError is told of each failure, and whether it was to "list" or to "watch".
	OnError func(verb string, err error)

	health
}

// Run returns when ctx ends.
func (w *Watch) Run(ctx context.Context, store cache.ReflectorStore) {
	w.down()
	// The reflector's log repeats OnError, and can print whole objects.
	silent := logr.Discard()
	cache.NewReflectorWithOptions(listThenWatch{&cache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.open}}, nil, store, cache.ReflectorOptions{
		Logger:  &silent,
		Backoff: &wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 10, Cap: 5 * time.Second},
	}).RunWithContext(logr.NewContext(ctx, silent))
}

// listThenWatch turns streamed lists off, so that a list gets through where watches are stalled.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (w *Watch) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// Any other version allows a stale answer, which could put an old credential back.
	options.ResourceVersion = ""
	limited, cancel := context.WithTimeout(ctx, w.Limits.Request)
	defer cancel()
	list, err := w.List(limited, options)
	w.listed(err)
	if err != nil {
		w.fail(ctx, "list", err)
	}
	return list, err
}

func (w *Watch) open(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	streaming, cancel := context.WithCancel(ctx)
	limit := time.AfterFunc(w.Limits.Request, cancel)
	stream, err := w.Open(streaming, options)
	if !limit.Stop() && err != nil {
		err = fmt.Errorf("no answer in %s", w.Limits.Request)
	}
	if err != nil {
		cancel()
		w.fail(ctx, "watch", err)
		return nil, err
	}
	events := make(chan watch.Event)
	relayed := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer cancel()
		defer stream.Stop()
		defer w.down()
		if err := w.relay(stream, events, relayed.StopChan()); err != nil {
			w.fail(ctx, "watch", err)
		}
	}()
	return relayed, nil
}

// relay passes events on until the stream ends, and says why if that was not routine.
func (w *Watch) relay(stream watch.Interface, events chan<- watch.Event, stop <-chan struct{}) error {
	send := func(event watch.Event) {
		select {
		case events <- event:
		case <-stop:
		}
	}
	quiet, proof, proven := time.NewTimer(w.Limits.Quiet), time.After(proving), false
	defer quiet.Stop()
	for {
		select {
		case <-stop:
			return nil
		case <-proof:
			proven = true
			w.up()
		case <-quiet.C:
			// This makes the reflector list again, which also fetches whatever the watch swallowed.
			send(watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("the watch went quiet").ErrStatus})
			return fmt.Errorf("nothing came for %s, so it is opened again", w.Limits.Quiet)
		case event, open := <-stream.ResultChan():
			switch {
			case !open && proven:
				return nil
			case !open:
				return errors.New("it was closed at once")
			case event.Type == watch.Error:
				send(event)
				if err := apierrors.FromObject(event.Object); !apierrors.IsResourceExpired(err) {
					return err
				}
				return nil
			}
			proven = true
			w.up()
			send(event)
			quiet.Reset(w.Limits.Quiet)
		}
	}
}

func (w *Watch) fail(ctx context.Context, verb string, err error) {
	if ctx.Err() == nil {
		w.failed(err)
		w.OnError(verb, err)
	}
}

// Ready returns an error once there has been no working watch for Limits.Unready.
func (w *Watch) Ready() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.overdue(w.downSince, w.Limits.Unready, "the watch has been down")
}

// Alive returns an error once there has been no working watch for Limits.Dead, while the API server answered.
func (w *Watch) Alive() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.overdue(w.answeredSince, w.Limits.Dead, "the API server answers, but the watch has been down")
}
