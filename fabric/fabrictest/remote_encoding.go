package fabrictest

import (
	"context"
	"encoding/gob"
	"errors"
	"iter"
	"reflect"
	"time"
)

// A remoteContext is a context that has ended or has a deadline. The zero value is
// the context of the test case.
type remoteContext struct {
	Cancelled bool
	Timeout   time.Duration
}

func init() {
	gob.Register(remoteContext{})
	gob.Register(content{})
	gob.Register(&remoteError{})
}

func registerTypes(types iter.Seq[reflect.Type]) {
	for typ := range types {
		if typ.Kind() != reflect.Interface {
			gob.Register(reflect.Zero(typ).Interface())
		}
	}
}

// encode converts the arguments or results of a call to what package gob can send.
func (t *testCase) encode(values []reflect.Value) []any {
	encoded := make([]any, len(values))
	for i, value := range values {
		if value.IsZero() {
			continue
		}
		switch v := value.Interface().(type) {
		case error:
			encoded[i] = portable(v)
		case context.Context:
			encoded[i] = t.encodeContext(v)
		case []byte:
			encoded[i] = contentOf(v)
		case released:
			encoded[i] = contentOf(t.release(v))
		default:
			encoded[i] = v
		}
	}
	return encoded
}

// decode undoes encode. A value that is missing is zero.
func (t *testCase) decode(encoded []any, types iter.Seq[reflect.Type]) (values []reflect.Value) {
	for typ := range types {
		value := reflect.New(typ).Elem()
		if i := len(values); i < len(encoded) {
			switch v := encoded[i].(type) {
			case nil:
			case remoteContext:
				value.Set(reflect.ValueOf(t.decodeContext(v)))
			case content:
				buf, err := v.bytes()
				t.ok(err, "a call between the processes")
				value.SetBytes(buf)
			default:
				value.Set(reflect.ValueOf(v))
			}
		}
		t.bindHandles(value)
		values = append(values, value)
	}
	return values
}

// bindHandles gives this test case to a decoded handle, or to those in a struct.
func (t *testCase) bindHandles(value reflect.Value) {
	if h, ok := value.Addr().Interface().(interface{ bind(*testCase) }); ok {
		h.bind(t)
	} else if value.Kind() == reflect.Struct {
		for _, field := range value.Fields() {
			if field.CanSet() {
				t.bindHandles(field)
			}
		}
	}
}

func (t *testCase) encodeContext(ctx context.Context) remoteContext {
	if ctx == t.ctx {
		return remoteContext{}
	}
	deadline, _ := ctx.Deadline() // it derives from t.ctx, which has one
	return remoteContext{errors.Is(ctx.Err(), context.Canceled), max(time.Until(deadline), 1)}
}

func (t *testCase) decodeContext(c remoteContext) context.Context {
	switch {
	case c.Cancelled:
		return t.ended()
	case c.Timeout == 0:
		return t.ctx
	}
	ctx, cancel := context.WithTimeout(t.ctx, c.Timeout)
	context.AfterFunc(ctx, cancel)
	return ctx
}
