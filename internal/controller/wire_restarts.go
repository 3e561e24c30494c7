package controller

import "keyferry.dev/keyferry/internal/sink/restarts"

func wireRestarts(parts *Parts) error {
	if parts.Settings.RestartWorkloads {
		restarts.Register(parts.Env, restarts.Reloader(parts.Settings.Speaks(restarts.ViaReloader)))
	}
	return nil
}
