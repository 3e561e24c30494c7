//go:build unix

package filesync_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"keyferry.dev/keyferry/filesync"
)

func TestMain(m *testing.M) {
	// One default handler sleeps until the real time of the last error, which on a fake clock is decades away.
	utilruntime.ErrorHandlers = nil
	m.Run()
}

// rig runs filesync on a fake clock, for what takes minutes. All else is
// tested against a real API server, in test/files.
type rig struct {
	*testing.T
	client *fake.Clientset
	dir    string
	health filesync.Health

	listsFail, watchesFail, watchesStall, reloadsFail atomic.Bool
	reloads                                           atomic.Int32
}

func secretWith(value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "app"}, Data: map[string][]byte{"a": []byte(value)}}
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, client: fake.NewClientset(secretWith("first")), dir: t.TempDir()}
		r.client.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			return r.listsFail.Load(), nil, errors.New("no list")
		})
		r.client.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
			if r.watchesStall.Load() {
				return true, watch.NewFake(), nil
			}
			return r.watchesFail.Load(), nil, errors.New("no watch")
		})
		test(r)
	})
}

func (r *rig) start() {
	done := make(chan error)
	go func() {
		done <- filesync.Run(r.Context(), r.client.CoreV1(), filesync.Options{
			Kind: filesync.Secret, Namespace: "ns", Name: "app", Dir: r.dir, Health: &r.health, RemoveOnDelete: true,
			Reload: func(context.Context, []filesync.Object) error {
				if r.reloadsFail.Load() {
					return errors.New("no reload")
				}
				r.reloads.Add(1)
				return nil
			},
		})
	}()
	r.Cleanup(func() {
		if err := <-done; err != nil {
			r.Error(err)
		}
	})
	synctest.Wait()
}

func (r *rig) set(value string) {
	if _, err := r.client.CoreV1().Secrets("ns").Update(r.Context(), secretWith(value), metav1.UpdateOptions{}); err != nil {
		r.Fatal(err)
	}
}

type state struct {
	value        string
	reloads      int32
	ready, alive bool
}

func (r *rig) after(d time.Duration, want state) {
	r.Helper()
	time.Sleep(d)
	synctest.Wait()
	value, _ := os.ReadFile(filepath.Join(r.dir, "a"))
	if got := (state{string(value), r.reloads.Load(), r.health.Ready() == nil, r.health.Alive() == nil}); got != want {
		r.Errorf("got %+v, want %+v", got, want)
	}
}

func TestProbesWhileWatchesFail(t *testing.T) {
	withRig(t, func(r *rig) {
		r.watchesFail.Store(true)
		r.start()
		r.after(29*time.Second, state{"first", 1, true, true})
		r.after(2*time.Second, state{"first", 1, false, true})
		r.after(90*time.Second, state{"first", 1, false, false})

		// A restart would not help in an outage.
		r.listsFail.Store(true)
		r.after(15*time.Second, state{"first", 1, false, true})
		r.after(time.Hour, state{"first", 1, false, true})

		r.listsFail.Store(false)
		r.watchesFail.Store(false)
		r.after(15*time.Second, state{"first", 1, true, true})
	})
}

func TestAStalledWatchIsReplacedAndCaughtUp(t *testing.T) {
	withRig(t, func(r *rig) {
		r.watchesStall.Store(true)
		r.start()
		r.watchesStall.Store(false)
		r.set("missed")
		r.after(time.Minute, state{"first", 1, true, true})
		r.after(35*time.Second, state{"missed", 2, true, true})
		r.set("seen")
		r.after(0, state{"seen", 2, true, true})
	})
}

func TestReloadsCoalesceButAreNotPutOffForEver(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start()
		r.after(time.Second, state{"first", 1, true, true})
		for i := range 25 {
			r.set(strconv.Itoa(i))
			time.Sleep(110 * time.Millisecond)
		}
		r.after(0, state{"24", 2, true, true})
		r.after(time.Second, state{"24", 3, true, true})
	})
}

func TestAReloadIsRetriedForAsLongAsItTakes(t *testing.T) {
	withRig(t, func(r *rig) {
		r.reloadsFail.Store(true)
		r.start()
		r.after(time.Hour, state{"first", 0, true, true})
		r.reloadsFail.Store(false)
		r.after(10*time.Second, state{"first", 1, true, true})
		r.after(time.Hour, state{"first", 1, true, true})
	})
}

func TestRemovalWaitsForAReplacement(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start()
		if err := r.client.CoreV1().Secrets("ns").Delete(r.Context(), "app", metav1.DeleteOptions{}); err != nil {
			r.Fatal(err)
		}
		r.after(2*time.Second, state{"first", 1, true, true})
		r.after(2*time.Second, state{"", 2, false, true})
	})
}

func TestRemovalWaitsForAReplacementAtStartToo(t *testing.T) {
	withRig(t, func(r *rig) {
		options := filesync.Options{Kind: filesync.Secret, Namespace: "ns", Name: "app", Dir: r.dir}
		if err := filesync.Once(r.Context(), r.client.CoreV1(), options); err != nil {
			r.Fatal(err)
		}
		if err := r.client.CoreV1().Secrets("ns").Delete(r.Context(), "app", metav1.DeleteOptions{}); err != nil {
			r.Fatal(err)
		}
		r.start()
		r.after(2*time.Second, state{"first", 0, false, true})
		r.after(2*time.Second, state{"", 1, false, true})
	})
}

func TestErrorsCanBeToldApart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.start()
		options := filesync.Options{Kind: filesync.Secret, Namespace: "ns", Name: "other", Dir: r.dir}
		if err := filesync.Once(r.Context(), r.client.CoreV1(), options); !errors.Is(err, filesync.ErrLocked) {
			r.Errorf("got %v, want ErrLocked", err)
		}
		options.Dir = r.TempDir()
		if err := filesync.Once(r.Context(), r.client.CoreV1(), options); !errors.Is(err, filesync.ErrNotFound) {
			r.Errorf("got %v, want ErrNotFound", err)
		}
	})
}
