package apisix

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keyferry.dev/keyferry/internal/apisix/apisixtest"
	"keyferry.dev/keyferry/internal/controlplane"
	"keyferry.dev/keyferry/internal/testkit"
)

func TestExpiryAndUncoveredHostsAreWarnedOfAndServed(t *testing.T) {
	const expiryMetric = "keyferry_apisix_certificate_expiry_timestamp_seconds"
	r := start(testkit.New(t))
	r.serving()
	soon := time.Now().Add(72 * time.Hour)
	data, err := controlplane.Certificate(2, soon, "covered.test")
	r.Must(err)
	r.CreateSecret("a/soon", nil, testkit.Text(data))
	r.ask("a/soon", "a/soon", "covered.test, uncovered.test")
	r.awaitServed(2, "covered.test", "uncovered.test")
	r.awaitReady("a/soon", "Synced", "expires on", "doesn't cover uncovered.test")
	for _, phrase := range []string{"expires on", "doesn't cover uncovered.test"} {
		if event := r.AwaitEvent("a/soon", "Invalid", phrase); event.Type != corev1.EventTypeWarning {
			t.Errorf("%q is a %s Event", event.Message, event.Type)
		}
	}
	r.awaitMetric(expiryMetric, float64(soon.Unix()), `gateway="main"`)
	r.awaitMetric("keyferry_apisix_ssl_objects", 2)

	r.gateway.Fail(onMethod(http.MethodPut, apisixtest.Answer(http.StatusServiceUnavailable, "")))
	r.SetData("a/soon", r.cert(3))
	r.awaitReady("a/soon", "Failed")
	if got := r.k.Metric(expiryMetric); got != float64(soon.Unix()) {
		t.Errorf("a renewal that didn't arrive moved the expiry to %v", got)
	}
	r.gateway.Fail(nil)
	r.Await("the expiry to move", func() bool { return r.k.Metric(expiryMetric) > float64(soon.Unix()) })
	r.k.AwaitDeliveries("Invalid", 0)
}

func TestOtherWritersConditionsStay(t *testing.T) {
	r := newRig(testkit.New(t))
	r.CreateSecret("a/tls", nil, r.cert(1))
	r.ask("a/web", "a/tls", "x.test")
	theirs := `{"status":{"conditions":[{"type":"ResourcesAvailable","status":"True","reason":"ResourcesSynced","message":"ok"}]}}`
	_, err := r.Dynamic.Resource(apisixTLSes).Namespace("a").Patch(t.Context(), "web", types.MergePatchType, []byte(theirs), metav1.PatchOptions{}, "status")
	r.Must(err)
	r.k.Start()
	r.awaitReady("a/web", "Synced")
	if conditions, _ := r.conditions("a/web"); !meta.IsStatusConditionTrue(conditions, "ResourcesAvailable") {
		t.Errorf("the conditions are now %v", conditions)
	}
}
