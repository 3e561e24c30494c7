package controller

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"keyferry.dev/keyferry/internal/cluster"
	"keyferry.dev/keyferry/internal/probes"
)

func serve(c *cluster.Cluster, metrics prometheus.Gatherer, options *Options) (stop func(), err error) {
	return probes.Serve(probes.Endpoints{
		ProbeAddress: options.ProbeAddress, MetricsAddress: options.MetricsAddress, Metrics: metrics,
		Ready: func(context.Context) error { return unready(c.Health(), options.UnreadyAfter) },
		Alive: func(ctx context.Context) error {
			// A restart can't cure an API server that is down.
			if dead := failingFor(c.Health(), options.DeadAfter); dead != nil && c.Answers(ctx) {
				return dead
			}
			return nil
		},
	})
}

func unready(watches []cluster.Health, patience time.Duration) error {
	reasons := []error{failingFor(watches, patience)}
	for _, watch := range watches {
		switch {
		case watch.Synced:
		case watch.Err == nil:
			reasons = append(reasons, errors.New(watch.Kind+" objects are still being listed"))
		case time.Since(watch.Since) < patience:
			reasons = append(reasons, watch.Err)
		}
	}
	return errors.Join(reasons...)
}

func failingFor(watches []cluster.Health, duration time.Duration) error {
	var reasons []error
	for _, watch := range watches {
		if watch.Err != nil && time.Since(watch.Since) >= duration {
			reasons = append(reasons, watch.Err)
		}
	}
	return errors.Join(reasons...)
}
