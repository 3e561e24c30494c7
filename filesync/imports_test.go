package filesync_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestImportsStayLight(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "k8s.io/client-go/") {
		t.Fatalf("listing the imports: %v\n%s", err, out)
	}
	for _, heavy := range []string{"sigs.k8s.io/controller-runtime", "github.com/prometheus/", "github.com/spf13/cobra"} {
		if strings.Contains(string(out), heavy) {
			t.Errorf("filesync imports %s", heavy)
		}
	}
}
