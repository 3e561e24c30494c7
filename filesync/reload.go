package filesync

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// A reload waits until nothing has changed for burstGap, but no longer than burstLimit.
	burstGap   = 200 * time.Millisecond
	burstLimit = 2 * time.Second

	// Failed writes and reloads are retried after a wait that doubles between these.
	firstRetry = 200 * time.Millisecond
	lastRetry  = 10 * time.Second
)

func (w *writer) oweLocked(objects ...Object) {
	if w.Reload == nil {
		return
	}
	if w.owed == nil {
		w.owed = map[Object]bool{}
	}
	for _, object := range objects {
		w.owed[object] = true
	}
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// reload makes one attempt, if a reload is owed.
func (w *writer) reload(ctx context.Context) *Failure {
	w.mu.Lock()
	owed := w.owed
	w.owed = nil
	w.mu.Unlock()
	if owed == nil {
		return nil
	}

	limited, cancel := context.WithTimeout(ctx, w.ReloadTimeout)
	defer cancel()
	err := w.Reload(limited, slices.SortedFunc(maps.Keys(owed), compareObjects))
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("not done in %s: %w", w.ReloadTimeout, err)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	all := Object{w.Kind, w.Namespace, w.Name}
	if err != nil {
		maps.Copy(owed, w.owed)
		w.owed = owed
		return &Failure{Step: StepReload, Object: all, Err: fmt.Errorf("the reload failed: %w", err)}
	}
	if w.owed == nil {
		if err := w.dir.Unmark(); err != nil {
			return &Failure{Step: StepWrite, Object: all, Err: fmt.Errorf("directory %s: %w", w.Dir, err)}
		}
	}
	return nil
}

// keepReloading makes every reload that comes to be owed, until ctx ends.
func (w *writer) keepReloading(ctx context.Context) {
	var retry <-chan time.Time
	pause := firstRetry
	for {
		select {
		case <-ctx.Done():
		case <-retry:
		case <-w.changed:
			w.awaitLull(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		if failure := w.reload(ctx); failure == nil {
			retry, pause = nil, firstRetry
		} else if ctx.Err() == nil {
			w.report(failure)
			retry, pause = time.After(pause), min(2*pause, lastRetry)
		}
	}
}

func (w *writer) awaitLull(ctx context.Context) {
	limit := time.After(burstLimit)
	for {
		select {
		case <-w.changed:
			continue
		case <-time.After(burstGap):
		case <-limit:
		case <-ctx.Done():
		}
		return
	}
}
