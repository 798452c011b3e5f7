package fabric

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// settings is a Config that is complete and makes sense. It remembers who gave
// each value, so that an error can name the thing to change.
type settings struct {
	Config
	origins map[string]origin // by field; none for a default
}

// An origin is a value as it was given.
type origin struct {
	source string // an environment variable or a field of Config
	text   string
}

func (o origin) String() string { return o.source + "=" + strconv.Quote(o.text) }

// resolve fills config from the environment and the defaults. It reports every
// bad value, so that one round of edits mends them all.
func resolve(config Config, getenv func(string) string) (*settings, error) {
	s := &settings{Config: config, origins: map[string]origin{}}
	var problems []error
	for _, entry := range settingTable {
		if err := s.fill(entry, getenv); err != nil {
			problems = append(problems, s.blame(entry.field, err))
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return s, s.reconcile()
}

func (s *settings) fill(entry setting, getenv func(string) string) error {
	field := s.field(entry.field)
	if isSet(field) {
		s.note(entry.field, origin{"Config." + entry.field, fmt.Sprint(reflect.Indirect(field))})
		return entry.kind.check(field)
	}
	if variable, text := entry.lookup(getenv); text != "" {
		s.note(entry.field, origin{variable, text})
		return entry.kind.assign(field, text)
	}
	if entry.fallback != "" {
		return entry.kind.assign(field, entry.fallback)
	}
	return nil
}

// field finds a field of Config by a path such as "PSM2.Devices".
func (c *Config) field(path string) reflect.Value {
	field := reflect.ValueOf(c).Elem()
	for name := range strings.SplitSeq(path, ".") {
		field = field.FieldByName(name)
	}
	return field
}

func isSet(field reflect.Value) bool {
	if field.Kind() == reflect.Slice {
		return field.Len() > 0
	}
	return !field.IsZero()
}

func (s *settings) note(field string, from origin) {
	from.text = conceal(field, from.text)
	s.origins[field] = from
}

// conceal returns a field's value as it may be shown.
func conceal(field, text string) string {
	if field == fieldKey && text != "" {
		return "(hidden)"
	}
	return text
}

// reconcile settles the values that depend on one another.
func (s *settings) reconcile() error {
	const firstUnprivilegedPort = 1024

	s.Linger = min(s.Linger, s.PeerTimeout)
	if s.TCPPortLow == 0 && s.TCPPortHigh != 0 {
		s.TCPPortLow = firstUnprivilegedPort
	}
	switch {
	case s.Listen != "" && s.Key == "":
		return s.blame(fieldListen, errors.New("a well-known port needs a key; set WEFT_KEY or Config.Key to a secret that the peers share"))
	case s.TCPPortLow != 0 && s.TCPPortHigh == 0:
		return s.blame(fieldTCPPortLow, errors.New("the range has no end; set FI_TCP_PORT_HIGH_RANGE or Config.TCPPortHigh too"))
	case s.TCPPortLow > s.TCPPortHigh:
		return s.blame(fieldTCPPortHigh, fmt.Errorf("below the lowest port, %d; raise it, or lower FI_TCP_PORT_LOW_RANGE or Config.TCPPortLow", s.TCPPortLow))
	}
	return nil
}

// source names the variable or the field of Config that gave a value.
func (s *settings) source(field string) string { return s.origins[field].source }

// blame says which value, given where, an error is about.
func (s *settings) blame(field string, err error) error {
	return fmt.Errorf("%v: %w", s.origins[field], err)
}

// given lists those of the fields that someone set, with their values.
func (s *settings) given(fields ...string) []string {
	var given []string
	for _, field := range fields {
		if from, ok := s.origins[field]; ok {
			given = append(given, from.String())
		}
	}
	return given
}
