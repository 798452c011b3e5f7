package fabric

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/internal/bytesize"
)

// A kind is a type of setting: how it is written, and which values make sense.
type kind struct {
	name   string
	assign func(field reflect.Value, text string) error
	check  func(field reflect.Value) error
}

// kindOf makes a kind for fields of type T. A nil check allows every value.
func kindOf[T any](name string, parse func(string) (T, error), check func(T) error) kind {
	if check == nil {
		check = func(T) error { return nil }
	}
	return kind{
		name: name,
		assign: func(field reflect.Value, text string) error {
			value, err := parse(text)
			if err != nil {
				return err
			}
			field.Set(reflect.ValueOf(value))
			return check(value)
		},
		check: func(field reflect.Value) error { return check(field.Interface().(T)) },
	}
}

var (
	boolKind     = kindOf("boolean", parseBool, nil)
	countKind    = kindOf("integer", parseInt, notNegative)
	sizeKind     = kindOf("size", bytesize.Parse, notNegative)
	portKind     = kindOf("port", parseInt, isPort)
	listKind     = kindOf("list", parseList, nil)
	nameListKind = textKind("list")
	gidIndexKind = kindOf("integer", parseOptionalInt, isGIDIndex)
	levelKind    = kindOf("level", verbatim, func(name string) error {
		_, err := parseLevel(name)
		return err
	})
)

func textKind(name string) kind { return kindOf(name, verbatim, nil) }

func durationKind(least time.Duration) kind {
	return kindOf("duration", parseDuration, func(d time.Duration) error {
		if d < least {
			return fmt.Errorf("too short; make it at least %v", least)
		}
		return nil
	})
}

// tidy strips what shells, env files and Windows editors leave around a value:
// white space, a carriage return and a pair of quotes.
func tidy(text string) string {
	text = strings.TrimSpace(text)
	for _, quote := range []string{`"`, `'`} {
		inner, opens := strings.CutPrefix(text, quote)
		inner, closes := strings.CutSuffix(inner, quote)
		if opens && closes && !strings.Contains(inner, quote) {
			return strings.TrimSpace(inner)
		}
	}
	return text
}

// splitList cuts a list at commas and white space, and skips empty items.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		items = append(items, strings.Fields(tidy(item))...)
	}
	return items
}

func verbatim(text string) (string, error) { return text, nil }

func parseList(text string) ([]string, error) {
	items := splitList(text)
	if len(items) == 0 {
		return nil, errors.New("the list has no items; name one, or unset it")
	}
	return items, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, errors.New("not a boolean; write 1, true, yes or on, or 0, false, no or off")
}

// parseInt follows C, as libfabric does: 0x starts hexadecimal and 0 octal.
func parseInt(text string) (int, error) {
	n, err := strconv.ParseInt(text, 0, strconv.IntSize)
	if err != nil {
		return 0, errors.New("not an integer; write one in decimal with no leading zero, or in hexadecimal after 0x")
	}
	return int(n), nil
}

func parseOptionalInt(text string) (*int, error) {
	n, err := parseInt(text)
	return &n, err
}

func isGIDIndex(n *int) error {
	if *n < 0 || *n > math.MaxUint8 {
		return errors.New("not a GID index; choose one from 0 to 255, as weft info lists them")
	}
	return nil
}

// parseDuration takes a bare number as seconds.
func parseDuration(text string) (time.Duration, error) {
	words := strings.Fields(strings.ToLower(text))
	if len(words) == 2 && strings.Trim(words[1], "nuµmsh") == "" { // "500 ms"
		words = []string{words[0] + words[1]}
	}
	text = strings.Join(words, " ")
	if strings.Trim(text, "+-.0123456789") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, errors.New("not a duration; write one such as 500ms, 30s or 2m")
	}
	return d, nil
}

func notNegative(n int) error {
	if n < 0 {
		return errors.New("negative; make it zero or more")
	}
	return nil
}

func isPort(n int) error {
	if n < 0 || n > math.MaxUint16 {
		return errors.New("not a port; choose one from 1 to 65535")
	}
	return nil
}
