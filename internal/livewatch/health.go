package livewatch

import (
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// health has zero times while a watch works.
type health struct {
	mu        sync.Mutex
	downSince time.Time
	// answeredSince is how far back the API server has answered without a break, while the watch was down.
	answeredSince time.Time
	lastErr       error
}

func (h *health) up() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.downSince, h.answeredSince, h.lastErr = time.Time{}, time.Time{}, nil
}

func (h *health) down() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.downSince.IsZero() {
		h.downSince = time.Now()
	}
}

func (h *health) listed(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if answered := err == nil || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err); !answered {
		h.answeredSince = time.Time{}
	} else if h.answeredSince.IsZero() {
		h.answeredSince = time.Now()
	}
}

func (h *health) failed(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastErr = err
	// The reflector retries these two without listing, so listed won't hear of the outage.
	if utilnet.IsConnectionRefused(err) || apierrors.IsTooManyRequests(err) {
		h.answeredSince = time.Time{}
	}
}

// overdue needs the caller to hold mu.
func (h *health) overdue(since time.Time, limit time.Duration, what string) error {
	if since.IsZero() || time.Since(since) < limit {
		return nil
	}
	err := fmt.Errorf("%s for %s", what, time.Since(since).Round(time.Second))
	if h.lastErr != nil {
		return fmt.Errorf("%w: %w", err, h.lastErr)
	}
	return err
}
