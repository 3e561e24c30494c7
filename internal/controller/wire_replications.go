package controller

import "keyferry.dev/keyferry/internal/sink/replications"

func wireReplications(parts *Parts) error {
	replications.Register(parts.Env, parts.Copies)
	return nil
}
