package fabrictest

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
)

// remote returns a function that runs f in the process of its first argument, which
// is a process or embeds one, as a handle does. So a rule runs in the near process,
// and drives objects in both. Call remote only to initialise a package variable.
//
// The arguments and results may be errors, contexts, buffers, handles, and whatever
// else package gob encodes. A failure in the other process fails the rule.
func remote[F any](f F) F { return define(f, true) }

// bestEffort is remote for a function that is called while a rule fails. If the other
// process is lost, its results are zero.
func bestEffort[F any](f F) F { return define(f, false) }

// functions are those that the other process may call. A name holds the function's
// number and type, so that a different build is noticed.
var functions = map[string]reflect.Value{}

func define[F any](f F, mustSucceed bool) F {
	fn := reflect.ValueOf(f)
	name := fmt.Sprint(len(functions), " ", fn.Type())
	functions[name] = fn
	registerTypes(fn.Type().Ins())
	registerTypes(fn.Type().Outs())
	return reflect.MakeFunc(fn.Type(), func(args []reflect.Value) []reflect.Value {
		where := args[0].Interface().(interface{ location() process }).location()
		if !where.remote() {
			return fn.Call(args)
		}
		t := where.t
		results, err := t.call(name, args)
		// The far process calls from inside a provider or an engine, so it must return.
		if err != nil && mustSucceed && !t.serving {
			t.failf("%v", err)
		}
		return t.decode(results, fn.Type().Outs())
	}).Interface().(F)
}

// net/rpc needs types that are exported or have no name.
type (
	callRequest = struct {
		Case     uint64
		Function string
		Args     []any
	}
	callReply = struct {
		Results []any
		Failure string // of the test case in the process that replies
	}
)

func (t *testCase) call(function string, args []reflect.Value) (results []any, err error) {
	var reply callReply
	err = t.control.client.Call("Suite.Call", callRequest{t.number, function, t.encode(args)}, &reply)
	switch {
	case err != nil:
		return nil, fmt.Errorf("lost the far process: %w", cmp.Or(t.control.err(), err))
	case reply.Failure != "":
		return reply.Results, errors.New("in the far process: " + reply.Failure)
	}
	return reply.Results, nil
}

// Call runs a remote function for the other process.
func (v service) Call(request callRequest, reply *callReply) error {
	s := v.suite
	t := s.current.Load()
	if s.serving && (t == nil || request.Case > t.number) {
		if t != nil {
			t.stop()
		}
		t = s.newCase(request.Case)
	}
	fn, known := functions[request.Function]
	switch {
	case !known:
		return fmt.Errorf("there is no function %q; run the same Weft in both processes", request.Function)
	case t == nil || request.Case != t.number:
		reply.Failure = "the rule is over"
		return nil
	}
	// In a goroutine of its own, which a failure ends.
	<-t.spawn(func() { reply.Results = t.encode(fn.Call(t.decode(request.Args, fn.Type().Ins()))) })
	reply.Failure, _ = t.verdict()
	return nil
}
