package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"keyferry.dev/keyferry/internal/route"
)

// mostValues bounds what aliases can expand to. No file within MaxBytes has as many without them.
const mostValues = MaxBytes

// decoder fills a struct by its json tags. The libraries' strict modes give no
// full path, ignore case or turn numbers into strings, so it walks the parsed nodes itself.
type decoder struct {
	faults []string
	values int
}

// decode returns what is wrong with the file's form. It repeats no value, since one may be a credential.
func decode(text []byte, into *Config) []string {
	var d decoder
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for found := false; ; {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return d.faults
		case err != nil:
			return []string{"it is not valid YAML: " + strings.TrimPrefix(err.Error(), "yaml: ") + likelyCause(text)}
		case len(document.Content) == 0 || isNull(document.Content[0]):
			continue
		case found:
			return append(d.faults, fmt.Sprintf("line %d: a second YAML document begins; put everything in one", document.Line))
		}
		found = true
		if d.fill(nil, document.Content[0], reflect.ValueOf(into).Elem()); d.values > mostValues {
			return []string{"its aliases expand to too many values; write the entries out"}
		}
	}
}

// likelyCause names what the parser's messages don't, and an editor may not show.
func likelyCause(text []byte) string {
	for i, line := range strings.Split(string(text), "\n") {
		switch unindented := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(unindented, "\t"):
			return fmt.Sprintf("; line %d is indented with a tab, where YAML needs spaces", i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Sprintf("; line %d has a no-break space, where YAML needs a plain one", i+1)
		case strings.HasPrefix(unindented, "```"):
			return fmt.Sprintf("; remove the Markdown fence on line %d", i+1)
		}
	}
	return ""
}

func (d *decoder) faultf(path *field.Path, node *yaml.Node, format string, args ...any) {
	where := "the top level"
	if path != nil {
		where = path.String()
	}
	d.faults = append(d.faults, fmt.Sprintf("%s (line %d): %s", where, node.Line, fmt.Sprintf(format, args...)))
}

func (d *decoder) exhausted() bool {
	d.values++
	return d.values > mostValues
}

func (d *decoder) fill(path *field.Path, node *yaml.Node, into reflect.Value) {
	if d.exhausted() {
		return
	}
	node = resolved(node)
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	wanted, found := describeType(into.Kind()), describeNode(node)
	switch {
	case wanted == aString && node.Kind == yaml.ScalarNode && found != aString && !isNull(node):
		d.faultf(path, node, "must be a string, not %s; put it in quotes", found)
	case wanted == aString && node.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle:
		d.faultf(path, node, "must be a string, not a mapping; put text that begins with { in quotes")
	case wanted != found:
		d.faultf(path, node, "must be %s, not %s", wanted, found)
	case wanted == aMapping:
		d.fillFields(path, node, fieldsOf(into), map[string]bool{}, nil)
	case wanted == aList:
		into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			d.fill(path.Index(i), item, into.Index(i))
		}
	case wanted == aString:
		into.SetString(node.Value)
	default:
		if err := node.Decode(into.Addr().Interface()); err != nil {
			d.faultf(path, node, "must be %s that fits this field", wanted)
		}
	}
}

// fillFields sets the fields that aren't set yet. So a mapping's own keys beat those that it merges in with "<<".
func (d *decoder) fillFields(path *field.Path, mapping *yaml.Node, fields map[string]reflect.Value, set map[string]bool, merging []*yaml.Node) {
	var merges []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if d.exhausted() {
			return
		}
		key, value := resolved(pair[0]), resolved(pair[1])
		name := key.Value
		target, known := fields[name]
		switch {
		case lines[name] != 0:
			d.faultf(path.Child(name), key, "duplicate key, first given on line %d; keep one", lines[name])
			continue
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = value.Content
		case key.ShortTag() == "!!merge":
			merges = []*yaml.Node{value}
		case !known:
			d.unknown(path, key, fields)
			continue
		case set[name]:
		case !isNull(value):
			d.fill(path.Child(name), value, target)
		case target.Kind() == reflect.String || target.Kind() == reflect.Bool:
			// A template that lost a value must not pass for a choice of the default.
			d.faultf(path.Child(name), key, "it has no value; give one, or remove the key")
		}
		lines[name], set[name] = key.Line, true
	}
	const deepest = 20
	for _, merged := range merges {
		if merged = resolved(merged); merged.Kind != yaml.MappingNode || slices.Contains(merging, merged) || len(merging) > deepest {
			d.faultf(path.Child("<<"), mapping, "must name another mapping, at most %d merges deep", deepest)
			return
		}
		if !d.exhausted() {
			d.fillFields(path, merged, fields, set, append(merging, mapping))
		}
	}
}

func (d *decoder) unknown(path *field.Path, key *yaml.Node, fields map[string]reflect.Value) {
	const longest, mostHints = 60, 100
	name := strings.Trim(fmt.Sprintf("%+q", key.Value[:min(len(key.Value), longest)]), `"`)
	if len(d.faults) > mostHints {
		d.faultf(path.Child(name), key, "unknown field")
		return
	}
	known := slices.Sorted(maps.Keys(fields))
	d.faultf(path.Child(name), key, "unknown field; did you mean %s? There are: %s", route.Nearest(name, known), strings.Join(known, ", "))
}

func fieldsOf(value reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for _, f := range reflect.VisibleFields(value.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = value.FieldByIndex(f.Index)
		}
	}
	return fields
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

const (
	aMapping = "a mapping"
	aList    = "a list"
	aString  = "a string"
	aBoolean = "true or false"
	aNumber  = "a number"
)

func describeType(kind reflect.Kind) string {
	switch kind {
	case reflect.Struct:
		return aMapping
	case reflect.Slice:
		return aList
	case reflect.String:
		return aString
	case reflect.Bool:
		return aBoolean
	default:
		return aNumber
	}
}

func describeNode(node *yaml.Node) string {
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		return aMapping
	case node.Kind == yaml.SequenceNode:
		return aList
	case tag == "!!str" || tag == "!!timestamp":
		return aString
	case tag == "!!bool":
		return aBoolean
	case tag == "!!int" || tag == "!!float":
		return aNumber
	case tag == "!!null":
		return "empty"
	}
	return "a YAML tag"
}
