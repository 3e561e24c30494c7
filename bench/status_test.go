package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keyferry.dev/keyferry/internal/testkit"
)

// BenchmarkStatus times the whole command, from its start to its exit, against one list of the copies by a client that is already running.
func BenchmarkStatus(b *testing.B) {
	const sources, copies = 10, 10_000
	f := newFleet(b, copies/sources)
	data := f.nextPayload()
	for i := range sources {
		f.Must(f.writeSource(create, sourceName(i), toTeams, data))
	}
	f.idleController(launch{}).Kill()

	config := distant(f.Cluster, f.Config, roundTrip)
	kubeconfig, client := f.KubeconfigFor(config), bareClient(config)
	var status, bare []time.Duration
	for range *runs {
		start := time.Now()
		list, err := client.CoreV1().Secrets("").List(b.Context(), metav1.ListOptions{LabelSelector: "keyferry.dev/role=copy"})
		bare = append(bare, time.Since(start))
		f.Must(err)

		start = time.Now()
		result := testkit.Run(b, "", "status", "-A", "--kubeconfig", kubeconfig)
		status = append(status, time.Since(start))
		if len(list.Items) != copies || result.Status != 0 || !strings.Contains(result.Stdout, fmt.Sprintf(": %d Synced.", copies)) {
			b.Fatalf("the list has %d copies of %d, and status says:\n%s%s", len(list.Items), copies, result.Stdout, result.Stderr)
		}
	}
	compare(b, "status on 10,000 copies", status, bare, 2)
}
