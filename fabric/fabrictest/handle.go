package fabrictest

import (
	"encoding/binary"
	"sync"
)

// A process is one of the two that a test case runs in.
type process struct {
	t   *testCase // of the process that holds this value
	Far bool
}

// near is this process, even when the far one runs a rule alone.
func (t *testCase) near() process { return process{t, t.serving} }

// far is this process too, if there is no other.
func (t *testCase) far() process { return process{t, t.control != nil} }

func (t *testCase) processes() []process {
	if t.far().remote() {
		return []process{t.near(), t.far()}
	}
	return []process{t.near()}
}

func (p process) remote() bool      { return p.Far != p.t.serving }
func (p process) location() process { return p }
func (p *process) bind(t *testCase) { p.t = t }

// A handle refers to an object in either process, until the test case ends. Handles
// of one object are equal, and the zero handle refers to the zero value.
type handle[T comparable] struct {
	process
	id uint64
}

// An objectTable holds the objects that a test case has made handles of in this process.
type objectTable struct {
	mu      sync.Mutex // guards both
	objects []any      // by id, from 1
	ids     map[any]uint64
}

func store[T comparable](t *testCase, object T) handle[T] {
	table := &t.objects
	table.mu.Lock()
	defer table.mu.Unlock()
	if table.ids[object] == 0 && object != *new(T) {
		table.objects = append(table.objects, object)
		table.ids[object] = uint64(len(table.objects))
	}
	return handle[T]{t.near(), table.ids[object]}
}

// local returns the object, which must be in this process.
func (h handle[T]) local() (object T) {
	if h.id == 0 {
		return object
	}
	h.t.require(!h.remote(), "the rule needs this object in its own process")
	table := &h.t.objects
	table.mu.Lock()
	defer table.mu.Unlock()
	return table.objects[h.id-1].(T)
}

// GobEncode also encodes a type that embeds a handle, as that handle alone.
func (h handle[T]) GobEncode() ([]byte, error) {
	word := h.id << 1
	if h.Far {
		word |= 1
	}
	return binary.AppendUvarint(nil, word), nil
}

func (h *handle[T]) GobDecode(encoded []byte) error {
	word, _ := binary.Uvarint(encoded)
	h.id, h.Far = word>>1, word&1 != 0
	return nil
}
