package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
)

// Complete returns a copy of c in which each zero field has its default. It checks
// the copy just as [Load] checks a file, and its error names the file's keys.
// Relative paths start at the working directory, unless c came from Load.
//
// Whatever takes a Config calls Complete, so one may be built or changed by hand.
func (c *Config) Complete() (*Config, error) {
	if c == nil {
		return nil, errors.New("the configuration is nil: get one from config.Load")
	}
	dir, err := filepath.Abs(c.dir)
	if err != nil {
		return nil, fmt.Errorf("find the configuration's directory: %w", err)
	}
	// Going back to the file's form leaves one set of defaults and checks.
	var f file
	spell(reflect.ValueOf(&f).Elem(), reflect.ValueOf(*c))
	f.spellNames(c)
	if c.Network.NoBusyPoll {
		f.Network.BusyPoll = "false"
	}
	complete, err := f.config(&checker{dir: dir})
	if err != nil {
		return nil, fmt.Errorf("configuration: %w", err)
	}
	complete.keepAddresses(c)
	return complete, nil
}

// spell writes a part of a Config into the part of a file that has the same field
// names. It leaves out what is zero.
func spell(to, from reflect.Value) {
	if !from.IsValid() || from.IsZero() {
		return
	}
	switch to.Kind() {
	case reflect.Struct:
		for field, part := range to.Fields() {
			spell(part, from.FieldByName(field.Name))
		}
	case reflect.Slice:
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			spell(to.Index(i), from.Index(i))
		}
	default:
		to.SetString(fmt.Sprint(from.Interface()))
	}
}
