package engine

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/match"
)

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
	e.lock()
	defer e.unlock()
	spaces := &e.matcher.spaces
	if spaces.ids == nil {
		spaces.ids = make(map[uint64]bool)
	}
	spaces.ids[id] = true
}

// CloseSpace fails the space's receives, and declines its messages from now on.
func (e *Endpoint) CloseSpace(id uint64) {
	e.lock()
	defer e.unlock()
	m := &e.matcher
	delete(m.spaces.ids, id)
	m.spaces.latest = 0
	m.failWithin(match.Space(id), errs.ErrClosed)
	for entry := m.messages.Within(match.Space(id)); entry != nil; entry = m.messages.Within(match.Space(id)) {
		m.messages.Remove(entry)
		entry.Value.decline()
	}
	for _, p := range e.peers.list {
		for f := range p.in.allFetches {
			if f.message.entry.Space == id && f.claim == nil {
				f.abort(errs.ErrClosed)
			}
		}
	}
	e.flush()
}

// SpaceID names a space of one kind.
func SpaceID(name string, kind uint64) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.LittleEndian.Uint64(sum[:])&^SpaceKindMask | kind
}
