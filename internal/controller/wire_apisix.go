package controller

import "keyferry.dev/keyferry/internal/sink/apisix"

func wireAPISIX(parts *Parts) error { return apisix.Register(parts.Env, parts.Settings.Config.APISIX) }
