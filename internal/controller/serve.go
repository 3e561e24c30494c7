package controller

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"keyferry.dev/keyferry/internal/cluster"
)

// serve listens on the metrics and probe addresses, which may be one.
func serve(c *cluster.Cluster, metrics prometheus.Gatherer, options *Options) (stop func(), err error) {
	muxes := map[string]*http.ServeMux{options.MetricsAddress: http.NewServeMux(), options.ProbeAddress: http.NewServeMux()}
	muxes[options.MetricsAddress].Handle("/metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{DisableCompression: true}))
	muxes[options.ProbeAddress].HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		answerProbe(w, unready(c.Health(), options.UnreadyAfter))
	})
	muxes[options.ProbeAddress].HandleFunc("/healthz", func(w http.ResponseWriter, r *http.Request) {
		dead := failingFor(c.Health(), options.DeadAfter)
		// A restart can't cure an API server that is down.
		if len(dead) > 0 && !c.Answers(r.Context()) {
			dead = nil
		}
		answerProbe(w, dead)
	})

	var servers []*http.Server
	stop = func() {
		for _, server := range servers {
			_ = server.Close()
		}
	}
	for address, mux := range muxes {
		if disabled(address) {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			stop()
			return nil, fmt.Errorf("%w; choose another --metrics-bind-address or --health-probe-bind-address, or 0 for none", err)
		}
		server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		servers = append(servers, server)
		go func() { _ = server.Serve(listener) }()
	}
	return stop, nil
}

func unready(watches []cluster.Health, patience time.Duration) []string {
	reasons := failingFor(watches, patience)
	for _, watch := range watches {
		switch {
		case watch.Synced:
		case watch.Err == nil:
			reasons = append(reasons, watch.Kind+" objects are still being listed")
		case time.Since(watch.Since) < patience:
			reasons = append(reasons, watch.Err.Error())
		}
	}
	return reasons
}

func failingFor(watches []cluster.Health, duration time.Duration) []string {
	var reasons []string
	for _, watch := range watches {
		if watch.Err != nil && time.Since(watch.Since) >= duration {
			reasons = append(reasons, watch.Err.Error())
		}
	}
	return reasons
}

func answerProbe(w http.ResponseWriter, reasons []string) {
	if len(reasons) > 0 {
		http.Error(w, strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
