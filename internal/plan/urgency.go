package plan

import (
	"cmp"
	"slices"

	"keyferry.dev/keyferry/internal/route"
)

// ByUrgency orders deliveries with the most pressing state first.
func ByUrgency(a, b Delivery) int {
	if a.State == b.State {
		return Compare(a, b)
	}
	return cmp.Compare(slices.Index(route.States, a.State), slices.Index(route.States, b.State))
}
