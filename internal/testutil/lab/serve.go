package lab

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

// childMark is set in the environment of every Process.
const childMark = "LAB_CHILD"

var roles = map[string]func(context.Context, *Rank, json.RawMessage) (json.RawMessage, error){}

// A request, on the child's standard input, starts or cancels a call.
type request struct {
	ID     int
	Role   string
	Input  json.RawMessage
	Cancel bool
}

// A reply, on the child's standard output, marks a step in a call or ends it.
type reply struct {
	ID     int
	Step   bool
	Output json.RawMessage
	Err    *remoteError
}

// Serve returns at once in the parent. In a [Process] it plays the roles that
// it is asked to, and exits when its input ends.
func Serve() {
	if os.Getenv(childMark) == "" {
		return
	}
	var sending sync.Mutex
	send := func(r reply) {
		sending.Lock()
		defer sending.Unlock()
		_ = json.NewEncoder(os.Stdout).Encode(r) // without a parent, the input ends too
	}

	shared := new(rankState)
	cancels := map[int]context.CancelFunc{}
	decoder := json.NewDecoder(os.Stdin)
	for {
		var req request
		if decoder.Decode(&req) != nil {
			os.Exit(0)
		}
		if req.Cancel {
			cancels[req.ID]()
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		cancels[req.ID] = cancel
		go func() {
			rank := &Rank{shared, func() { send(reply{ID: req.ID, Step: true}) }}
			output, err := roles[req.Role](ctx, rank, req.Input)
			send(reply{ID: req.ID, Output: output, Err: remoteErrorOf(err)})
		}()
	}
}

// sentinels are the errors that keep their identity between processes.
var sentinels = []error{
	fabric.ErrPeerLost, fabric.ErrPeerClosed, fabric.ErrClosed, fabric.ErrNoProvider,
	fabric.ErrAuth, fabric.ErrProtocol, fabric.ErrTruncated, fabric.ErrFault, fabric.ErrAccess,
	context.Canceled, context.DeadlineExceeded,
}

type remoteError struct {
	Text  string
	Wraps []int // indexes into sentinels
}

func remoteErrorOf(err error) *remoteError {
	if err == nil {
		return nil
	}
	remote := &remoteError{Text: err.Error()}
	for i, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			remote.Wraps = append(remote.Wraps, i)
		}
	}
	return remote
}

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Is(target error) bool {
	return slices.Contains(e.Wraps, slices.Index(sentinels, target))
}
