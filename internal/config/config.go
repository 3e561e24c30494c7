// Package config is the file that --config names.
package config

import "k8s.io/apimachinery/pkg/util/validation/field"

// Config is the whole file.
type Config struct {
	References []Reference `json:"references,omitempty"`
	APISIX     []APISIX    `json:"apisix,omitempty"`
	Registries Registries  `json:"registries,omitzero"`
}

// Load reads and checks a file.
func Load(path string) (Config, error) {
	return Config{}, field.Invalid(field.NewPath("config"), path, "not supported")
}

// Reference is an entry of references.
type Reference struct{}

var _, _ = (*APISIX).validate, (*Registries).validate
