package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const (
	// openTimeout bounds the wait for a watch's first answer.
	openTimeout = 20 * time.Second
	// A reopened watch counts as working once it has lasted this long: client-go
	// presents some failures to connect as a watch that ends at once.
	provenAfter = 500 * time.Millisecond
)

var watchBackoff = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 3 * time.Second}

// reflection stands on both sides of client-go's reflector. As its ListWatch it
// projects each object on arrival, so that whole ones never pile up, and sees
// the watch's health. As its store it fills the table.
type reflection[T any] struct {
	table *Table[T]
	feed  *feed
	// gone is called when the server no longer serves the resource.
	gone func()
	// closedAtOnce counts the watches in a row that ended before their first event.
	closedAtOnce atomic.Int32
}

func (x *reflection[T]) run(ctx context.Context) {
	// The reflector would repeat, at each retry, what setStatus logs once.
	quiet := logr.FromSlogHandler(slog.DiscardHandler)
	lw := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: x.list, WatchFuncWithContext: x.watch}, x.feed)
	options := cache.ReflectorOptions{Name: x.feed.String(), Backoff: new(watchBackoff), Logger: &quiet}
	cache.NewReflectorWithOptions(lw, nil, x, options).RunWithContext(logr.NewContext(ctx, quiet))
}

func (x *reflection[T]) failed(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
	case apierrors.IsResourceExpired(err) || apierrors.IsGone(err):
		x.table.setStatus(x.feed, errCatchingUp)
	default:
		x.table.setStatus(x.feed, err)
		if apierrors.IsNotFound(err) {
			x.gone()
		}
	}
}

// list ignores the reflector's options: it always reads the present state, in pages.
func (x *reflection[T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &metainternal.List{}
	// One page is cut down while the next is on its way.
	var cutting errgroup.Group
	cutting.SetLimit(1)
	for next := (metav1.ListOptions{Limit: x.feed.pageLimit(nil)}); ; {
		page, err := x.feed.listPage(ctx, next)
		if err == nil {
			position := page.(metav1.ListInterface)
			next.Limit, next.Continue, all.ResourceVersion = x.feed.pageLimit(page), position.GetContinue(), position.GetResourceVersion()
			cutting.Go(func() error {
				return meta.EachListItem(page, func(api runtime.Object) error {
					item, err := x.projected(api)
					all.Items = append(all.Items, item)
					return err
				})
			})
		}
		if err == nil && next.Continue != "" {
			continue
		}
		if err = cmp.Or(err, cutting.Wait()); err != nil {
			x.failed(ctx, err)
			return nil, err
		}
		return all, nil
	}
}

func (x *reflection[T]) watch(parent context.Context, options metav1.ListOptions) (watch.Interface, error) {
	streamsList := options.SendInitialEvents != nil && *options.SendInitialEvents
	if streamsList {
		options.ResourceVersion = ""
	}
	ctx, cancel := context.WithCancel(parent)
	timeout := time.AfterFunc(openTimeout, cancel)
	inner, err := x.feed.open(ctx, options)
	timeout.Stop()
	if err != nil {
		cancel()
		// A server that can't stream a list refuses to, and the reflector then lists.
		if status := apierrors.APIStatus(nil); !streamsList || !errors.As(err, &status) || apierrors.IsTooManyRequests(err) {
			x.failed(parent, err)
		}
		if !streamsList && !apierrors.IsResourceExpired(err) {
			x.table.setWatchRefused(x.feed, true)
		}
		return nil, err
	}
	x.table.setWatchRefused(x.feed, false)
	events := make(chan watch.Event, 64)
	outer := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer cancel()
		defer inner.Stop()
		x.relay(ctx, inner, events, outer.StopChan(), streamsList)
	}()
	return outer, nil
}

var (
	errClosedAtOnce = errors.New("the connection closed at once")
	errQuiet        = errors.New("the watch went quiet, and is being reopened")
)

// relay passes events on until the watch ends or goes quiet.
func (x *reflection[T]) relay(ctx context.Context, inner watch.Interface, events chan<- watch.Event, stop <-chan struct{}, listing bool) {
	quietAfter := x.table.cluster.QuietAfter
	quiet, proven := time.NewTimer(quietAfter), time.After(provenAfter)
	defer quiet.Stop()
	heard := false
	suspected := x.table.cluster.suspicion.wait()
	for {
		select {
		case <-stop:
			return
		case <-proven:
			x.closedAtOnce.Store(0)
			if proven = nil; !listing {
				x.table.setStatus(x.feed, nil)
			}
		case <-quiet.C:
			x.table.cluster.watchEvents.WithLabelValues(x.table.kind.Name, "quiet").Inc()
			x.failed(ctx, errQuiet)
			x.table.cluster.suspicion.fire()
			return
		case <-suspected:
			// What silenced one watch may have silenced this one. Were it trusted meanwhile,
			// a new value could go to a namespace whose revocation we haven't heard of.
			if suspected = nil; !listing {
				x.table.setStatus(x.feed, errCatchingUp)
				return
			}
		case event, open := <-inner.ResultChan():
			if !open {
				// In a burst the server closes a watch that falls behind, however young. That is no failure.
				if proven != nil && !heard {
					x.endedUnheard(ctx)
				} else if proven != nil && !listing {
					x.table.setStatus(x.feed, nil)
				}
				return
			}
			heard = true
			x.closedAtOnce.Store(0)
			quiet.Reset(quietAfter)
			event = x.translate(event)
			if event.Type == watch.Error && !listing {
				x.failed(ctx, apierrors.FromObject(event.Object))
				proven = nil
			}
			listing = listing && event.Type != watch.Bookmark
			select {
			case events <- event:
			case <-stop:
				return
			}
		}
	}
}

// endedUnheard is doubt at once, but a failure only if it repeats: in a burst, the server also sheds watches that have just opened.
func (x *reflection[T]) endedUnheard(ctx context.Context) {
	if x.closedAtOnce.Add(1) > 1 {
		x.failed(ctx, errClosedAtOnce)
	} else {
		x.failed(ctx, errCatchingUp)
	}
}

var operations = map[watch.EventType]string{
	watch.Added: "add", watch.Modified: "update", watch.Deleted: "delete", watch.Bookmark: "bookmark", watch.Error: "error",
}

func (x *reflection[T]) translate(event watch.Event) watch.Event {
	x.table.cluster.watchEvents.WithLabelValues(x.table.kind.Name, operations[event.Type]).Inc()
	if event.Type == watch.Bookmark || event.Type == watch.Error {
		return event
	}
	item, err := x.projected(event.Object)
	if err != nil {
		return watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}
	}
	return watch.Event{Type: event.Type, Object: item}
}

// projected fails the whole watch on an object that doesn't decode: leaving it out would look like its deletion.
func (x *reflection[T]) projected(api runtime.Object) (*update[T], error) {
	u, err := x.table.updateFrom(api)
	if err != nil {
		return nil, fmt.Errorf("%s %s does not match its schema: %w", x.table.kind.Name, u.key, err)
	}
	return &u, nil
}

// An update passes through the reflector as a runtime.Object with just enough metadata.

func (u *update[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (u *update[T]) DeepCopyObject() runtime.Object   { return new(*u) }
func (u *update[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: u.key.Namespace, Name: u.key.Name, ResourceVersion: u.version}
}

func (x *reflection[T]) Add(item any) error { return x.Update(item) }
func (x *reflection[T]) Resync() error      { return nil }

func (x *reflection[T]) Update(item any) error {
	u := item.(*update[T])
	x.table.edit(func() []Change[T] {
		x.feed.version = u.version
		return x.table.applyLocked(x.feed, *u, nil)
	})
	return nil
}

func (x *reflection[T]) Delete(item any) error {
	u := item.(*update[T])
	return x.Update(&update[T]{key: u.key, version: u.version})
}

func (x *reflection[T]) Replace(items []any, version string) error {
	updates := make([]update[T], len(items))
	for i, item := range items {
		updates[i] = *item.(*update[T])
	}
	x.table.replace(x.feed, updates, version)
	x.table.setListed(x.feed)
	return nil
}

// once fills the table from one list.
func (x *reflection[T]) once(ctx context.Context) {
	list, err := x.list(ctx, metav1.ListOptions{})
	if err != nil {
		x.table.setStatus(x.feed, err)
		return
	}
	var items []any
	for _, item := range list.(*metainternal.List).Items {
		items = append(items, item)
	}
	_ = x.Replace(items, "")
	x.table.setStatus(x.feed, nil)
}
