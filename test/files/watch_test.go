//go:build unix

package files

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"keyferry.dev/keyferry/internal/livewatch"
	"keyferry.dev/keyferry/internal/testkit"
)

// The agent's limits are up to two minutes, so these tests run its watch with shorter ones.
// The real limits are tested on a fake clock, in package filesync.
func (s *scene) watch(limits livewatch.Limits) (w *livewatch.Watch, proxy *testkit.Proxy, awaitValue func(string)) {
	s.grant("secrets", "list,watch")
	s.CreateSecret(s.address, nil, data{"a": "1"})
	proxy = s.proxy()
	secrets := corev1client.NewForConfigOrDie(proxy.Config).Secrets(s.namespace)
	w = &livewatch.Watch{
		List:   func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return secrets.List(ctx, o) },
		Open:   secrets.Watch,
		Limits: limits, OnError: func(string, error) {},
	}
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	go w.Run(s.T.Context(), store)
	awaitValue = func(value string) {
		s.T.Helper()
		s.Await("the value "+value, func() bool {
			item, ok, _ := store.GetByKey(s.address)
			return ok && string(item.(*corev1.Secret).Data["a"]) == value
		})
	}
	awaitValue("1")
	s.SetData(s.address, data{"a": "2"})
	awaitValue("2")
	return w, proxy, awaitValue
}

func TestAWatchThatGoesQuietIsReopened(t *testing.T) {
	s := newBareScene(t)
	_, proxy, awaitValue := s.watch(livewatch.Limits{Request: time.Minute, Quiet: time.Second})
	proxy.Freeze()
	s.SetData(s.address, data{"a": "3"})
	awaitValue("3")
}

func TestAFailingWatchTurnsTheProbesRed(t *testing.T) {
	s := newBareScene(t)
	w, proxy, _ := s.watch(livewatch.Limits{Request: time.Minute, Quiet: time.Minute, Unready: 500 * time.Millisecond, Dead: 100 * time.Millisecond})

	proxy.Fail(func(testkit.Request) int { return http.StatusBadGateway })
	proxy.Disconnect()
	s.Await("readiness to fail", func() bool { return w.Ready() != nil && strings.Contains(w.Ready().Error(), "Bad Gateway") })
	s.Must(w.Alive())

	proxy.Fail(func(r testkit.Request) int {
		if r.IsWatch() {
			return http.StatusBadGateway
		}
		return 0
	})
	s.Await("liveness to fail", func() bool { return w.Alive() != nil })

	proxy.Heal()
	s.Await("both to recover", func() bool { return w.Ready() == nil && w.Alive() == nil })
}
