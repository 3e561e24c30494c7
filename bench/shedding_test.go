package bench

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BenchmarkShedding shows what a rotation does to another client, with and without a priority level of keyferry's own.
func BenchmarkShedding(b *testing.B) {
	f := newFleet(b, 1000)
	neighbour := f.newBareWriter(roundTrip)
	k := f.idleController(launch{})
	f.fanOut(create, toTeams)
	read := func() time.Duration {
		started := time.Now()
		_, err := neighbour.client.CoreV1().Namespaces().Get(b.Context(), "infra", metav1.GetOptions{})
		f.Must(err)
		return time.Since(started)
	}
	duringRotations := func() (rotation, latency time.Duration) {
		var rotations, reads []time.Duration
		for range *runs {
			k.awaitIdle()
			done := make(chan time.Duration, 1)
			go func() { done <- f.fanOut(rotate, toTeams) }()
			for len(done) == 0 {
				reads = append(reads, read())
			}
			rotations = append(rotations, <-done)
		}
		return median(rotations), median(reads)
	}
	var idle []time.Duration
	for range 50 {
		idle = append(idle, read())
	}
	show("another client's read, with keyferry idle", millis(median(idle)), "ms")
	rotation, latency := duringRotations()
	show("the same during a rotation in 1,000 namespaces", millis(latency), "ms")
	show("  that rotation", millis(rotation), "ms")
	f.Throttle(k.user, 2)
	rotation, latency = duringRotations()
	show("the same while a FlowSchema sheds keyferry's writes", millis(latency), "ms")
	show("  that rotation", millis(rotation), "ms")
}
