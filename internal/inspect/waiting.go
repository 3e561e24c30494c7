package inspect

import (
	"fmt"
	"strings"

	"keyferry.dev/keyferry/internal/controller"
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/plan"
)

// markUnswept finds the actions that --watch=labelled hides from the controller. Only the object that asks
// needs the label: the controller itself labels a source that something else leads it to.
func (v *view) markUnswept(findings []Finding) {
	if v.Settings.Watch != controller.WatchLabelled {
		return
	}
	for i := range findings {
		f := &findings[i]
		if !f.Acts() || f.Action == plan.Delete {
			continue
		}
		asker := v.cached(f.Subject.Ref)
		if asker == nil || asker.Labels[object.RoleLabel] != "" {
			continue
		}
		if role := asker.WantedRole(); role == object.RoleSource || role == object.RoleTarget {
			f.sweep = fmt.Sprintf("it waits for the sweep of --watch=labelled, as the %s has no label; to end the wait: %s %s=%s",
				role, kubectl("label", asker.Ref), object.RoleLabel, role)
			f.Reason = strings.TrimPrefix(f.Reason+"; "+f.sweep, "; ")
		}
	}
}

// lingeringNote is needed because the published status outlives its controller.
func (v *view) lingeringNote() string {
	return fmt.Sprintf("An action that is still to be taken normally takes about a second, and a deletion --delete-grace longer. "+
		"If it lasts, the controller isn't running or isn't leading.\n"+
		"Check that its pod is ready, and that its lease has a holder and a fresh renewTime:\n"+
		"  kubectl get pods -n %[1]s\n"+
		"  kubectl get lease keyferry-%[2]s-leader -n %[1]s -o yaml", v.Settings.Home, v.Settings.Instance)
}
