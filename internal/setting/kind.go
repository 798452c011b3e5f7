package setting

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

// A Kind is a type of setting: how it is written, and which values make sense.
type Kind struct {
	secret bool
	name   string
	assign func(field reflect.Value, text string) error
	check  func(field reflect.Value) error
}

// KindOf makes a kind for fields of type T. A nil check allows every value.
func KindOf[T any](name string, parse func(string) (T, error), check func(T) error) Kind {
	if check == nil {
		check = func(T) error { return nil }
	}
	return Kind{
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

// show returns a value as it may be shown.
func (k Kind) show(text string) string {
	if k.secret && text != "" {
		return "(hidden)"
	}
	return text
}

// The common kinds, for fields of type bool, *bool, int (three), []string and string.
var (
	Bool         = KindOf("boolean", ParseBool, nil)
	OptionalBool = KindOf("boolean", Optional(ParseBool), nil)
	Count        = KindOf("integer", ParseInt, notNegative)
	Size         = KindOf("size", bytesize.Parse, notNegative)
	Port         = KindOf("port", ParseInt, isPort)
	List         = KindOf("list", parseList, nil)
	Secret       = func() Kind {
		k := Text("secret")
		k.secret = true
		return k
	}()
)

// Text is the kind of any string. The name says what it stands for.
func Text(name string) Kind { return KindOf(name, Verbatim, nil) }

// Duration is the kind of a time.Duration with a lower bound.
func Duration(least time.Duration) Kind {
	return KindOf("duration", parseDuration, func(d time.Duration) error {
		if d < least {
			return fmt.Errorf("too short; make it at least %v", least)
		}
		return nil
	})
}

// Tidy strips what shells, env files and Windows editors leave around a value:
// white space, a carriage return and a pair of quotes.
func Tidy(text string) string {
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

// SplitList cuts a list at commas and white space, and skips empty items.
func SplitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		items = append(items, strings.Fields(Tidy(item))...)
	}
	return items
}

// Verbatim takes text as it is.
func Verbatim(text string) (string, error) { return text, nil }

func parseList(text string) ([]string, error) {
	items := SplitList(text)
	if len(items) == 0 {
		return nil, errors.New("the list has no items; name one, or unset it")
	}
	return items, nil
}

// ParseBool takes libfabric's words, in any case.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, errors.New("not a boolean; write 1, true, yes or on, or 0, false, no or off")
}

// ParseInt follows C, as libfabric does: 0x starts hexadecimal and 0 octal.
func ParseInt(text string) (int, error) {
	n, err := strconv.ParseInt(text, 0, strconv.IntSize)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errors.New("out of range; write one with fewer digits")
	case err != nil:
		return 0, errors.New("not an integer; write one in decimal with no leading zero, or in hexadecimal after 0x")
	}
	return int(n), nil
}

// ParseDecimal is ParseInt without octal, so a leading zero changes nothing. A number
// too long for an int gives the nearest one, for the caller's check of its range to refuse.
func ParseDecimal(text string) (int, error) {
	base := 10
	if strings.HasPrefix(strings.ToLower(text), "0x") {
		base = 0
	}
	n, err := strconv.ParseInt(text, base, strconv.IntSize)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, errors.New("not an integer; write one in decimal, or in hexadecimal after 0x")
	}
	return int(n), nil
}

// Optional parses for a pointer field, where zero differs from unset.
func Optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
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
