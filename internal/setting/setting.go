// Package setting fills a configuration struct from the environment and from
// defaults, by a table that also describes each field to users.
package setting

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A Row ties a field to its environment variables.
type Row struct {
	Field     string   // a path such as "PSM2.Devices"
	Variables []string // the first that is set counts
	Kind      Kind
	Fallback  string // the default, as a variable would give it
	Unset     string // in words, what no value means where there is no Fallback
	Help      string
}

// A Table lists the fields of the struct C that the environment can set.
type Table[C any] []Row

// Fill sets each field of config that is still zero. It reports every bad value, so
// that one round of edits mends them all.
func (t Table[C]) Fill(config *C, getenv func(string) string) (Origins, error) {
	origins := Origins{}
	var problems []error
	for _, row := range t {
		field := reflect.ValueOf(config).Elem()
		for name := range strings.SplitSeq(row.Field, ".") {
			field = field.FieldByName(name)
		}
		if err := row.fill(field, getenv, origins); err != nil {
			problems = append(problems, origins.Blame(row.Field, err))
		}
	}
	return origins, errors.Join(problems...)
}

func (r Row) fill(field reflect.Value, getenv func(string) string, origins Origins) error {
	if isSet(field) {
		origins[r.Field] = Origin{"Config." + r.Field, r.Kind.show(fmt.Sprint(reflect.Indirect(field)))}
		return r.Kind.check(field)
	}
	if variable, text := r.lookup(getenv); text != "" {
		origins[r.Field] = Origin{variable, r.Kind.show(text)}
		return r.Kind.assign(field, text)
	}
	if r.Fallback != "" {
		return r.Kind.assign(field, r.Fallback)
	}
	return nil
}

// lookup finds the row's value in the environment. It is empty if unset.
func (r Row) lookup(getenv func(string) string) (variable, text string) {
	for _, variable := range r.Variables {
		if text := Tidy(getenv(variable)); text != "" {
			return variable, text
		}
	}
	return "", ""
}

func isSet(field reflect.Value) bool {
	if field.Kind() == reflect.Slice {
		return field.Len() > 0
	}
	return !field.IsZero()
}

// A Description is a row as users see it. It converts to fabric.Setting.
type Description struct {
	Field     string
	Variables []string
	Type      string
	Default   string
	Help      string
	SetBy     string
	Value     string
}

// Describe returns the row with its value in the environment.
func (r Row) Describe(getenv func(string) string) Description {
	variable, text := r.lookup(getenv)
	return Description{
		Field: r.Field, Variables: slices.Clone(r.Variables), Type: r.Kind.name, Default: cmp.Or(r.Fallback, r.Unset),
		Help: r.Help, SetBy: variable, Value: r.Kind.show(text),
	}
}

// An Origin is a value as it was given.
type Origin struct {
	Source string // an environment variable or a field
	Text   string
}

func (o Origin) String() string { return o.Source + "=" + strconv.Quote(o.Text) }

// Origins remembers who gave each field its value, so that an error can name the
// thing to change. A default has none.
type Origins map[string]Origin

// Blame says which value, given where, an error is about.
func (o Origins) Blame(field string, err error) error { return fmt.Errorf("%v: %w", o[field], err) }

// Given lists those of the fields that someone set, with their values.
func (o Origins) Given(fields ...string) []string {
	var given []string
	for _, field := range fields {
		if from, ok := o[field]; ok {
			given = append(given, from.String())
		}
	}
	return given
}
