package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"keyferry.dev/keyferry/internal/testkit"
)

// Each of 1,000 sources goes to ten teams.
const manySources, copiesEach = 1000, 10

func sourceName(i int) string { return fmt.Sprint("source-", i) }

func teamOf(source, copyIndex int) string { return team((source + copyIndex*97) % manySources) }

func wishesOf(source int) testkit.Map {
	wishes := testkit.Map{}
	for j := range copiesEach {
		wishes["keyferry.dev/to"] += teamOf(source, j) + ","
	}
	return wishes
}

func (f *fleet) writeSources(v verb, data map[string][]byte) error {
	return inParallel(32, manySources, func(i int) error { return f.writeSource(v, sourceName(i), wishesOf(i), data) })
}

func BenchmarkManySources(b *testing.B) {
	const all = manySources * copiesEach
	f := newFleet(b, manySources)
	bare := f.newBareWriter(roundTrip)
	bare.tune()
	bareRound := func(v verb) time.Duration {
		data := f.nextPayload()
		f.collectGarbage()
		return f.until("", all, data, func() error {
			if err := f.writeSources(v, data); err != nil {
				return err
			}
			if err := inParallel(bare.goroutines, manySources, func(i int) error { return bare.readSource(sourceName(i)) }); err != nil {
				return err
			}
			return inParallel(bare.goroutines, all, func(i int) error {
				return bare.writeCopy(v, teamOf(i/copiesEach, i%copiesEach), sourceName(i/copiesEach), data)
			})
		})
	}
	bareRound(create)
	var ours, theirs []time.Duration
	for range *runs {
		theirs = append(theirs, bareRound(rotate))
	}
	k := f.idleController(launch{})
	for range *runs {
		data := f.nextPayload()
		f.collectGarbage()
		ours = append(ours, f.until("", all, data, func() error { return f.writeSources(rotate, data) }))
		k.awaitIdle()
	}
	compare(b, "1,000 sources with 10 copies each, all rotating", ours, theirs, 1.3)
	show("  peak RSS", k.peakRSS(), "MiB")
	f.Must(k.Stop())
	f.restart(b, "10,000 copies in 1,000 namespaces")
}

func BenchmarkNewNamespace(b *testing.B) {
	f := newFleet(b, 10000)
	bare := f.newBareWriter(roundTrip)
	data := f.nextPayload()
	f.Must(inParallel(32, manySources, func(i int) error {
		return f.writeSource(create, sourceName(i), testkit.Map{"keyferry.dev/to-selector": fmt.Sprint("group=", i/copiesEach)}, data)
	}))
	arrivals := 0
	// creation is how long the API server took to answer for the last namespace.
	var creation time.Duration
	arrive := func(then func(namespace string) error) time.Duration {
		arrivals++
		namespace := fmt.Sprint("new-", arrivals)
		return f.until(namespace, copiesEach, data, func() error {
			if then == nil {
				defer func(started time.Time) { creation = time.Since(started) }(time.Now())
				return f.createNamespace(namespace, testkit.Map{"group": "0"})
			}
			if err := f.createNamespace(namespace, nil); err != nil {
				return err
			}
			return then(namespace)
		})
	}
	// These are short, so each run takes several.
	samples := 5 * *runs
	var ours, theirs []time.Duration
	for range samples {
		theirs = append(theirs, arrive(func(namespace string) error {
			return inParallel(copiesEach, copiesEach, func(i int) error { return bare.writeCopy(create, namespace, fmt.Sprint("bare-", i), data) })
		}))
	}
	k := f.idleController(launch{})
	for range samples {
		ours = append(ours, arrive(nil))
		k.awaitIdle()
	}
	compare(b, "a new namespace gets its 10 of 1,000 sources", ours, theirs, 2)

	f.fanOut(create, toTeams)
	k.awaitIdle()
	// The first to come meets the window at its widest. It narrows that for those who follow.
	var first, creations, later []time.Duration
	for range *runs {
		before := k.metric("keyferry_writes_total", `sink="copies"`)
		written := func() float64 { return k.metric("keyferry_writes_total", `sink="copies"`) - before }
		f.collectGarbage()
		f.Must(f.writeSource(rotate, "shared", toTeams, f.nextPayload()))
		f.Await("the rotation to be under way", func() bool { return written() > 500 })
		first = append(first, arrive(nil))
		creations = append(creations, creation)
		for range 5 {
			later = append(later, arrive(nil))
		}
		if written() >= float64(f.teams) {
			b.Fatal("the rotation ended before the measurement did")
		}
		k.awaitIdle()
	}
	compare(b, "the same during a 10,000-copy rotation", slices.Concat(first, later), theirs, 5)
	show(fmt.Sprintf("  the first to come in each rotation: %.0f ms", millis(median(first))), float64(median(first))/float64(median(theirs)), "x")
	show("    of which creating the namespace", millis(median(creations)), "ms")
}
