package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// spelling fails each key of a table that the decoder would ignore: one that the
// table's struct lacks, or that differs only in case from another. The decoder
// takes a key in any case, and of two such it would keep either.
func (k *checker) spelling(path toml.Key, table map[string]any, form reflect.Type) {
	known := keysOf(form)
	written := make([]string, len(known))
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key := append(slices.Clone(path), name)
		i := indexFold(known, name)
		switch {
		case i < 0 && len(path) > 0 && indexFold(keysOf(reflect.TypeFor[file]()), name) >= 0:
			k.fail(key.String(), "unknown key: a line belongs to the table above it, so move %s out of %s, to its own place", name, path)
		case i < 0:
			k.fail(key.String(), "unknown key: remove it, or use one of %s", strings.Join(known, ", "))
		case written[i] != "":
			k.fail(key.String(), "also written as %s: keep one of them", written[i])
		default:
			written[i] = name
			k.spellingWithin(key, table[name], form.Field(i).Type)
		}
	}
}

// spellingWithin checks the tables in a value. The decoder itself refuses a table
// where the form has none.
func (k *checker) spellingWithin(key toml.Key, v any, form reflect.Type) {
	table, isTable := v.(map[string]any)
	switch list := reflect.ValueOf(v); {
	case isTable && form.Kind() == reflect.Struct:
		k.spelling(key, table, form)
	case list.Kind() == reflect.Slice && form.Kind() == reflect.Slice:
		for i := range list.Len() {
			k.spellingWithin(key, list.Index(i).Interface(), form.Elem())
		}
	}
}

func keysOf(form reflect.Type) (keys []string) {
	for field := range form.Fields() {
		keys = append(keys, field.Tag.Get("toml"))
	}
	return keys
}

func indexFold(keys []string, name string) int {
	return slices.IndexFunc(keys, func(key string) bool { return strings.EqualFold(key, name) })
}
