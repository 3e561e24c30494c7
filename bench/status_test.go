package bench

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keyferry.dev/keyferry/internal/controlplane"
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/testkit"
)

var statusCopies = flag.Int("status-copies", 10_000, "how many copies status is timed on")

// BenchmarkStatus times the whole command, from its start to its exit, against one list of the copies by a client that is already running.
func BenchmarkStatus(b *testing.B) {
	const sources = 10
	namespaces := *statusCopies / sources
	copies := sources * namespaces
	c := testkit.NewPrivate(b, controlplane.Options{})
	c.Must(inParallel(16, namespaces, func(i int) error {
		_, err := c.Client.CoreV1().Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: testkit.Meta(fmt.Sprintf("team-%d", i), nil)}, metav1.CreateOptions{})
		return err
	}))
	for i := range sources {
		c.CreateSecret(fmt.Sprintf("infra/tls-%d", i), testkit.Map{"keyferry.dev/to": "team-*"}, c.TLS(int64(i+1)), testkit.OfType(corev1.SecretTypeTLS))
	}
	k := startController(c, launch{})
	k.awaitIdle()
	c.Await("the status ConfigMap", func() bool { return c.ConfigMap(controlplane.Home+"/keyferry-default-status") != nil })
	k.Kill()

	config := distant(c, c.Config, roundTrip)
	kubeconfig, client := c.KubeconfigFor(config), bareClient(config)
	var status, bare []time.Duration
	for range *runs {
		start := time.Now()
		list, err := client.CoreV1().Secrets("").List(b.Context(), metav1.ListOptions{LabelSelector: object.RoleLabel + "=" + object.RoleCopy})
		bare = append(bare, time.Since(start))
		c.Must(err)

		start = time.Now()
		result := testkit.Run(b, "", "status", "-A", "--kubeconfig", kubeconfig)
		status = append(status, time.Since(start))
		if len(list.Items) != copies || result.Status != 0 || !strings.Contains(result.Stdout, fmt.Sprintf(": %d Synced.", copies)) {
			b.Fatalf("the list has %d copies of %d, and status says:\n%s%s", len(list.Items), copies, result.Stdout, result.Stderr)
		}
	}
	compare(b, fmt.Sprintf("status on %d copies", copies), status, bare, 2)
}
