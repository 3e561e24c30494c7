package controller

import "keyferry.dev/keyferry/internal/route"

func wireReferences(*Parts) error { return nil }

func referenceDialects(*Settings) route.Dialects { return nil }
