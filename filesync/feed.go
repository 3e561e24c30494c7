package filesync

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"keyferry.dev/keyferry/internal/livewatch"
)

// feed is the store of one kind's reflector. It keeps only what is to be written.
type feed struct {
	agent  *agent
	source source
	watch  *livewatch.Watch
}

func (f *feed) Add(item any) error { return f.Update(item) }

func (f *feed) Update(item any) error {
	if object, content := f.source.extract(item.(runtime.Object)); content != nil {
		f.agent.mu.Lock()
		defer f.agent.mu.Unlock()
		f.setLocked(object, content)
	}
	return nil
}

func (f *feed) Delete(item any) error {
	if object, content := f.source.extract(item.(runtime.Object)); content != nil {
		f.agent.mu.Lock()
		defer f.agent.mu.Unlock()
		f.setLocked(object, nil)
	}
	return nil
}

// Replace also looks at the disk, for objects that went while nothing was watching.
func (f *feed) Replace(items []any, _ string) error {
	a, kind := f.agent, f.source.kind
	found := map[Object]*content{}
	for _, item := range items {
		if object, content := f.source.extract(item.(runtime.Object)); content != nil {
			found[object] = content
		}
	}
	concerned := a.writer.concerned(kind, found)
	mayRemove := a.writer.RemoveOnDelete && (!a.writer.single() || a.writer.filled())

	a.mu.Lock()
	defer a.mu.Unlock()
	for object := range a.contents {
		if object.Kind == kind && found[object] == nil {
			f.setLocked(object, nil)
		}
	}
	for _, object := range concerned {
		if !a.listed[kind] {
			a.behind[object] = fmt.Errorf("%s has not been written yet", object)
			// The agent may have started between a deletion and the replacement.
			if mayRemove && found[object] == nil {
				a.goneAt[object] = time.Now()
			}
		}
		f.setLocked(object, found[object])
	}
	a.listed[kind] = true
	return nil
}

func (f *feed) Resync() error { return nil }

func (f *feed) setLocked(object Object, c *content) {
	a := f.agent
	if c != nil {
		a.contents[object] = c
		delete(a.goneAt, object)
	} else if a.contents[object] != nil {
		delete(a.contents, object)
		a.goneAt[object] = time.Now()
	}
	a.queue.Add(object)
}
