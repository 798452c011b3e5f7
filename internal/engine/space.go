package engine

// The low bits of a space's id say whether it must be opened. Only open spaces are
// remembered, so closing any number of them costs no memory.
const (
	SpaceKindMask = 3
	NamedSpace    = 1
	OpenedSpace   = 2
)

// openSpaces are the spaces of kind OpenedSpace that take messages now.
type openSpaces struct {
	ids    map[uint64]bool
	latest uint64 // one of them, which spares most lookups
}

// knownOpen reports whether a space takes messages, where that is quick to tell.
func (s *openSpaces) knownOpen(id uint64) bool {
	return id&SpaceKindMask != OpenedSpace || id == s.latest
}

func (s *openSpaces) isOpen(id uint64) bool {
	if !s.knownOpen(id) && s.ids[id] {
		s.latest = id
	}
	return s.knownOpen(id)
}

// OpenSpace lets a space of kind OpenedSpace take messages.
func (e *Endpoint) OpenSpace(id uint64) {
	e.acquire()
	defer e.mu.Unlock()
	if e.spaces.ids == nil {
		e.spaces.ids = make(map[uint64]bool)
	}
	e.spaces.ids[id] = true
}

// CloseSpace fails the space's receives, and declines its messages from now on.
func (e *Endpoint) CloseSpace(id uint64) {
	e.lock()
	defer e.unlock()
	delete(e.spaces.ids, id)
	e.spaces.latest = 0
	e.failProbes(func() *probeEntry { return e.probes.In(id) }, ErrClosed)
	e.failReceives(func() *receiveEntry { return e.receives.In(id) }, ErrClosed)
	for entry := e.messages.In(id); entry != nil; entry = e.messages.In(id) {
		e.messages.Remove(entry)
		entry.Value.decline()
	}
	for _, p := range e.peerList {
		for o := range p.inbound.All() {
			if m := o.transfer.message; m != nil && m.entry.Space == id && o.claim == nil {
				p.abortFetch(o, ErrClosed)
			}
		}
	}
	e.flush()
}
