package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/fabric"
)

const wordSize = 8

// accesses is the sender's loops for one size of a one-sided test.
type accesses struct {
	Plan
	peer     *fabric.Peer
	key      fabric.Key
	slots    []fabric.Segment // one, unless each access in flight is verified
	requests []fabric.Request
	want     []byte
	applied  uint64 // verified writes, or atomics, so far
}

// accessLoops has the receiver open a region of heap memory to the sender.
func (s *session) accessLoops(ctx context.Context, size int) (loops, error) {
	if s.role == Receiver {
		return s.registerRegion(ctx, size)
	}
	a := &accesses{Plan: s.Plan, peer: s.peer, requests: make([]fabric.Request, s.Window), want: make([]byte, size)}
	key, err := s.swap(ctx, tagKey, nil)
	if err == nil {
		err = a.key.UnmarshalBinary(key)
	}
	for i := range s.slots() {
		a.slots = append(a.slots, fabric.Segment{Offset: int64(i * size), Buf: newBuffer(size)})
	}
	thenNotify := func(run loop) loop {
		return func(ctx context.Context, rounds int) error {
			if err := run(ctx, rounds); err != nil {
				return err
			}
			return s.peer.Send(ctx, tagData, nil)
		}
	}
	if s.Test == Atomic {
		return loops{latency: thenNotify(a.addInTurn), bandwidth: thenNotify(a.addAtOnce)}, err
	}
	return loops{latency: thenNotify(a.oneAtATime), bandwidth: thenNotify(a.windows)}, err
}

// registerRegion returns loops that only wait for the sender to finish its own.
func (s *session) registerRegion(ctx context.Context, size int) (loops, error) {
	memory := newBuffer(size * s.slots())
	for i := range s.slots() {
		pattern(memory[i*size:][:size], uint64(i*size)) // the first word is zero
	}
	region, err := s.endpoint.Register(memory, fabric.RemoteRead|fabric.RemoteWrite|fabric.RemoteAtomic)
	if err != nil {
		return loops{}, err
	}
	key, err := region.Key().MarshalBinary()
	if err == nil {
		_, err = s.swap(ctx, tagKey, key)
	}
	wait := func(ctx context.Context, _ int) error {
		_, err := s.peer.Recv(ctx, tagData, nil)
		return err
	}
	return loops{wait, wait, []*fabric.Region{region}}, err
}

func (a *accesses) oneAtATime(ctx context.Context, rounds int) error {
	move := a.peer.Read
	if a.Test == Write {
		move = a.peer.Write
	}
	for i := range rounds {
		slot := a.slots[i%len(a.slots)]
		a.prepare(slot)
		if err := move(ctx, a.key, slot.Offset, slot.Buf); err != nil {
			return err
		}
		if err := a.check(ctx, slot); err != nil {
			return err
		}
	}
	return nil
}

func (a *accesses) windows(ctx context.Context, rounds int) error {
	for range rounds {
		for i := range a.requests {
			slot := a.slots[i%len(a.slots)]
			a.prepare(slot)
			if a.Test == Write {
				a.requests[i] = a.peer.PostWrite(a.key, slot)
			} else {
				a.requests[i] = a.peer.PostRead(a.key, slot)
			}
		}
		for i, request := range a.requests {
			if _, err := request.Wait(ctx); err != nil {
				return err
			}
			if err := a.check(ctx, a.slots[i%len(a.slots)]); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare makes the two sides' bytes differ, so that an access that does nothing fails.
func (a *accesses) prepare(slot fabric.Segment) {
	if a.Verify {
		a.applied++
		pattern(slot.Buf, ^a.applied)
	}
}

// check compares a read with what the region was given, and reads a write back.
func (a *accesses) check(ctx context.Context, slot fabric.Segment) error {
	if !a.Verify {
		return nil
	}
	if a.Test == Read {
		pattern(a.want, uint64(slot.Offset))
	} else if err := a.peer.Read(ctx, a.key, slot.Offset, a.want); err != nil {
		return err
	}
	if !bytes.Equal(slot.Buf, a.want) {
		return fmt.Errorf("verify: a %s of %d bytes at offset %d moved the wrong bytes", a.Test, len(slot.Buf), slot.Offset)
	}
	return nil
}

func (a *accesses) addInTurn(ctx context.Context, rounds int) error {
	for range rounds {
		old, err := a.peer.FetchAdd(ctx, a.key, 0, 1)
		if err != nil {
			return err
		}
		if a.Verify && old != a.applied {
			return fmt.Errorf("verify: the word is %d after %d additions", old, a.applied)
		}
		a.applied++
	}
	return nil
}

// addAtOnce fills the window with goroutines, since atomics cannot be posted.
func (a *accesses) addAtOnce(ctx context.Context, rounds int) error {
	var adders sync.WaitGroup
	errs := make([]error, a.Window)
	for i := range errs {
		adders.Go(func() {
			for n := 0; n < rounds && errs[i] == nil; n++ {
				_, errs[i] = a.peer.FetchAdd(ctx, a.key, 0, 1)
			}
		})
	}
	adders.Wait()
	a.applied += uint64(rounds * a.Window)
	if err := cmp.Or(errs...); err != nil || !a.Verify {
		return err
	}
	return a.addInTurn(ctx, 1)
}
