//go:build plugins

package backend

import (
	"sync"
	"sync/atomic"
)

// handles numbers the objects that C refers to. Each call looks one up, which for a cgo.Handle means a hash table.
var handles handleTable

// A handleTable is read without its lock. C uses no handle while it is being added or removed.
type handleTable struct {
	objects atomic.Pointer[[]object]

	mu   sync.Mutex
	free []uintptr
}

func (t *handleTable) get(handle uintptr) object { return (*t.objects.Load())[handle-1] }

func (t *handleTable) add(o object) (handle uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := len(t.free) - 1; last >= 0 {
		handle, t.free = t.free[last], t.free[:last]
		(*t.objects.Load())[handle-1] = o
		return handle
	}
	var objects []object
	if old := t.objects.Load(); old != nil {
		objects = *old
	}
	objects = append(objects, o)
	t.objects.Store(&objects)
	return uintptr(len(objects))
}

func (t *handleTable) remove(handle uintptr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	(*t.objects.Load())[handle-1], t.free = nil, append(t.free, handle)
}
