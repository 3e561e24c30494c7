package controller

import (
	"keyferry.dev/keyferry/internal/route"
	"keyferry.dev/keyferry/internal/route/dialects"
)

// replicatorDialects returns the dialects of other replicators that are switched on.
func replicatorDialects(s *Settings) route.Dialects {
	var on route.Dialects
	for _, name := range DialectNames {
		dialect, ok := dialects.All[name]
		if name == dialects.Replicator.Name && s.UncheckedConfigMapPulls {
			dialect = dialects.UncheckedReplicator
		}
		if ok && s.Speaks(name) {
			on = append(on, dialect)
		}
	}
	return on
}
