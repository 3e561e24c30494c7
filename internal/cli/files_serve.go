package cli

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"keyferry.dev/keyferry/filesync"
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

func filesServes(address string) bool { return address != "" && address != "0" }

// serveFiles serves the probes and the metrics, which may share an address.
func serveFiles(healthAddress, metricsAddress string, health *filesync.Health, metrics *filesMetrics) (stop func(), err error) {
	muxes := map[string]*http.ServeMux{healthAddress: http.NewServeMux(), metricsAddress: http.NewServeMux()}
	muxes[healthAddress].Handle("/readyz", filesProbe(health.Ready))
	muxes[healthAddress].Handle("/healthz", filesProbe(health.Alive))
	muxes[metricsAddress].Handle("/metrics", promhttp.HandlerFor(metrics.registry, promhttp.HandlerOpts{DisableCompression: true}))

	var servers []*http.Server
	stop = func() {
		for _, server := range servers {
			_ = server.Close()
		}
	}
	for address, mux := range muxes {
		if !filesServes(address) {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			stop()
			return nil, usagef("can't serve on %s, so choose another address: %w", address, err)
		}
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		servers = append(servers, server)
		go func() { _ = server.Serve(listener) }()
	}
	return stop, nil
}

func filesProbe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
