package registries

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"keyferry.dev/keyferry/internal/cluster"
	"keyferry.dev/keyferry/internal/controller"
	"keyferry.dev/keyferry/internal/engine"
	"keyferry.dev/keyferry/internal/testkit"
)

// It runs plan's survey inside the test: a real binary that is lent a managed identity could dial the real metadata service.
func TestAPlanShowsTheTakeoverAndDoesNothing(t *testing.T) {
	g := newRig(testkit.New(t), dialect)
	g.oldV1beta1("old").secret("old-msi-acrpull-secret", "")
	g.createAccount("team-a/default", "old-msi-acrpull-secret")
	g.createAccount("team-a/stale", "acr-pull-gone")
	g.createAccount("team-a/web")
	g.bind(web, "web", pullApp)
	g.bind("team-a/push", "web", "repository:app:push")

	flags := pflag.NewFlagSet("plan", pflag.ContinueOnError)
	given := controller.BindSettings(flags)
	g.Must(flags.Parse(g.k.Flags()))
	settings, err := given.Resolve(nil)
	g.Must(err)
	snapshot, err := cluster.New(g.k.Proxy.Config, cluster.Options{Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry()})
	g.Must(err)
	survey := engine.NewSurvey(snapshot.Tracker)
	_, err = controller.Wire(snapshot, survey, settings, controller.Outside{Clock: g.clock, CloudTransport: g.azure.Client.Transport})
	g.Must(err)
	snapshot.Load(t.Context())

	var got []string
	for _, d := range survey.Planned(t.Context()) {
		got = append(got, d.Destination.String()+" "+string(d.State)+" "+string(d.Action))
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{
		"Secret team-a/keyferry-pull-push Refused none",
		"Secret team-a/keyferry-pull-web Pending create",
		"Secret team-a/old-msi-acrpull-secret Pending adopt",
		"ServiceAccount team-a/default Pending adopt",
		"ServiceAccount team-a/stale Pending update",
		"ServiceAccount team-a/web Pending update",
	}, got); diff != "" {
		t.Error(diff)
	}
	if writes := g.k.Proxy.Writes(); len(writes)+g.azure.Count() > 0 {
		t.Errorf("it made the writes %v and the calls %v", writes, g.azure.Requests())
	}
}
