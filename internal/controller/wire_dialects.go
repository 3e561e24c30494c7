package controller

import "keyferry.dev/keyferry/internal/route"

func replicatorDialects(*Settings) route.Dialects { return nil }
