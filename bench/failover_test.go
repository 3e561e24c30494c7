package bench

import (
	"testing"
	"time"
)

func BenchmarkFailover(b *testing.B) {
	f := newFleet(b, 100)
	elect := launch{flags: []string{"--leader-elect"}}
	leader := f.idleController(elect)
	f.fanOut(create, toTeams)
	for _, ending := range []struct {
		name   string
		end    func(*controller) error
		target float64
	}{
		{"SIGTERM", func(k *controller) error { return k.Stop() }, 3},
		{"SIGKILL", func(k *controller) error { k.Kill(); return nil }, 20},
	} {
		var slowest time.Duration
		for range *runs {
			standby := startController(f.Cluster, elect)
			standby.awaitReady()
			data := f.nextPayload()
			slowest = max(slowest, f.until("", 1, data, func() error {
				if err := ending.end(leader); err != nil {
					return err
				}
				return f.writeSource(rotate, "shared", toTeams, data)
			}))
			leader = standby
			leader.awaitIdle()
		}
		atMost(b, "from "+ending.name+" to the standby's first write, at worst", slowest.Seconds(), ending.target, "s")
	}
}
