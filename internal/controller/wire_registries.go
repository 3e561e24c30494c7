package controller

import "keyferry.dev/keyferry/internal/route"

func wireRegistries(*Parts) error { return nil }

func registryDialects(*Settings) route.Dialects { return nil }
