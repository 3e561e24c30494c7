package controller

import (
	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/route"
	"keyferry.dev/keyferry/internal/route/references"
	"keyferry.dev/keyferry/internal/sink/referrers"
)

func wireReferences(parts *Parts) error {
	entries, err := references.NewEntries(parts.Settings.Config.References)
	if len(entries) > 0 {
		referrers.Register(parts.Env, parts.Copies, entries, object.Subject{APIVersion: "v1", Ref: parts.Settings.StatusRef()})
	}
	return err
}

func referenceDialects(settings *Settings) route.Dialects {
	return references.Dialects(settings.Config.References)
}
