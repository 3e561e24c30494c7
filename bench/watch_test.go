package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// BenchmarkWatchCost shows what the bare writer loses by merely watching its copies, as keyferry must to repair them.
func BenchmarkWatchCost(b *testing.B) {
	f := newFleet(b, 1000)
	bare := f.newBareWriter(roundTrip)
	bare.tune()
	blind, watching := map[verb][]time.Duration{}, map[verb][]time.Duration{}
	for range *runs {
		for _, v := range lifecycle {
			blind[v] = append(blind[v], bare.fanOut(v))
		}
		ctx, stop := context.WithCancel(b.Context())
		copies := coreinformers.NewFilteredSecretInformer(bare.client, "", 0, nil, func(o *metav1.ListOptions) { o.LabelSelector = "keyferry.dev/role=copy" })
		go copies.RunWithContext(ctx)
		cache.WaitForCacheSync(ctx.Done(), copies.HasSynced)
		for _, v := range lifecycle {
			watching[v] = append(watching[v], bare.fanOut(v))
		}
		stop()
	}
	for _, v := range lifecycle {
		with, without := median(watching[v]), median(blind[v])
		show(fmt.Sprintf("the bare writer's %s: %.0f ms with a watch, %.0f ms without", v, millis(with), millis(without)), float64(with)/float64(without), "x")
	}
}
