package backend

import (
	"errors"
	"sync"
)

// A ref is what C holds in place of an object. It is never zero, and never used twice.
type ref uintptr

var errUnknown = errors.New("this context, listener, comm or request is closed, or is not Weft's")

// An object belongs to a session, which closes it if NCCL does not.
type object interface {
	owner() *session
	close()
}

var (
	sessions  refTable[*session]
	listeners refTable[*listener]
	comms     refTable[*comm]
)

type refTable[T object] struct {
	mu      sync.RWMutex
	last    ref
	objects map[ref]T
}

func (t *refTable[T]) add(o T) ref {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.objects == nil {
		t.objects = map[ref]T{}
	}
	t.last++
	t.objects[t.last] = o
	return t.last
}

func (t *refTable[T]) get(r ref) (T, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	o, found := t.objects[r]
	if !found {
		return o, errUnknown
	}
	return o, nil
}

func (t *refTable[T]) close(r ref) error {
	t.mu.Lock()
	o, found := t.objects[r]
	delete(t.objects, r)
	t.mu.Unlock()
	if !found {
		return errUnknown
	}
	o.close()
	return nil
}

func (t *refTable[T]) closeAllOf(s *session) {
	var owned []ref
	t.mu.RLock()
	for r, o := range t.objects {
		if o.owner() == s {
			owned = append(owned, r)
		}
	}
	t.mu.RUnlock()
	for _, r := range owned {
		_ = t.close(r) // it fails only if it is closed already
	}
}
