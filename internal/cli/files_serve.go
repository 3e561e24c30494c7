package cli

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"keyferry.dev/keyferry/filesync"
	"keyferry.dev/keyferry/internal/probes"
)

type filesMetrics struct {
	registry          *prometheus.Registry
	changes, failures *prometheus.CounterVec
	reloads           prometheus.Counter
	lastChange        prometheus.Gauge
}

func newFilesMetrics(health *filesync.Health) *filesMetrics {
	m := &filesMetrics{
		registry: prometheus.NewRegistry(),
		changes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "keyferry_files_changes_total", Help: "Files created, updated and removed."}, []string{"reason"}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "keyferry_files_failures_total", Help: "Failed attempts to read, write and reload."}, []string{"step"}),
		reloads: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "keyferry_files_reloads_total", Help: "Reloads that succeeded."}),
		lastChange: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "keyferry_files_last_change_timestamp_seconds", Help: "When this process last changed a file, or 0."}),
	}
	ready := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "keyferry_files_ready", Help: "1 while /readyz is green."}, func() float64 {
		if health.Ready() != nil {
			return 0
		}
		return 1
	})
	m.registry.MustRegister(m.changes, m.failures, m.reloads, m.lastChange, ready)
	// A series must be there at zero for its first rise to show.
	for _, reason := range []filesync.Reason{filesync.FileCreated, filesync.FileUpdated, filesync.FileRemoved} {
		m.changes.WithLabelValues(string(reason))
	}
	for _, step := range []filesync.Step{filesync.StepRead, filesync.StepWrite, filesync.StepReload} {
		m.failures.WithLabelValues(string(step))
	}
	return m
}

func serveFiles(flags *filesFlags, health *filesync.Health, metrics *filesMetrics) (stop func(), err error) {
	stop, err = probes.Serve(probes.Endpoints{
		ProbeAddress: flags.healthAddress, MetricsAddress: flags.metricsAddress, Metrics: metrics.registry,
		Ready: func(context.Context) error { return health.Ready() },
		Alive: func(context.Context) error { return health.Alive() },
	})
	if err != nil {
		return nil, usageError{err}
	}
	return stop, nil
}
