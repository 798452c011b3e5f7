//go:build soak

package soak

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Each side of a conversation owns a region, which only the other uses: a word
// for atomics, and then room for payloads.
const (
	wordSize, regionSize = 8, 2 << 20

	// No stream has these tags.
	keyTag, noticeTag, checkedTag fabric.Tag = 1<<63 + 0, 1<<63 + 1, 1<<63 + 2
)

// A notice tells the owner what it should now find in its region.
type notice struct {
	Payload, Offset, Size int64
	Last                  bool
}

func (c *conversation) startOneSided() {
	o := &owner{conversation: c, memory: make([]byte, regionSize)}
	c.work("owner", func() error {
		err := o.step()
		if err != nil && o.region != nil {
			_ = o.region.Close() // one that stayed open would show as growth
		}
		return err
	})
	v := &initiator{conversation: c, random: sharedRandom(len(streamSizes), self.ID, c.id), memory: make([]byte, regionSize-wordSize)}
	c.work("initiator", v.step)
}

type owner struct {
	*conversation
	memory []byte
	region *fabric.Region
}

// step checks that a write is visible once a later message has come.
func (o *owner) step() error {
	if o.region == nil {
		return o.register()
	}
	var n notice
	encoded := make([]byte, binary.Size(n))
	if _, err := o.peer.Recv(forever, noticeTag, encoded); err != nil {
		return err
	}
	if _, err := binary.Decode(encoded, binary.LittleEndian, &n); err != nil {
		return err
	}
	if n.Last {
		return errFinished
	}
	if err := lab.CheckPayload(o.memory[n.Offset:][:n.Size], int(n.Payload), int(n.Size)); err != nil {
		return fmt.Errorf("after a write: %w", err)
	}
	return o.peer.Send(forever, checkedTag, nil)
}

func (o *owner) register() (err error) {
	o.region, err = self.endpoint.Register(o.memory, fabric.RemoteRead|fabric.RemoteWrite|fabric.RemoteAtomic)
	if err != nil {
		return err
	}
	key, err := o.region.Key().MarshalBinary()
	if err != nil {
		return err
	}
	return o.peer.Send(forever, keyTag, key)
}

type initiator struct {
	*conversation
	random *rand.Rand
	memory []byte
	key    fabric.Key
	word   uint64 // what the region's word must hold
}

// step writes a payload, has the owner check it, reads it back, and changes the word.
func (v *initiator) step() error {
	if v.key == (fabric.Key{}) {
		status, err := v.peer.Recv(forever, keyTag, v.memory)
		if err != nil {
			return err
		}
		return v.key.UnmarshalBinary(v.memory[:status.Len])
	}
	self.pacer.pause()
	if self.ending.Load() {
		if err := v.notify(notice{Last: true}); err != nil {
			return err
		}
		return errFinished
	}

	m := message{v.random.IntN(1 << 20), v.memory[:anySize(v.random, len(v.memory))]}
	offset := int64(wordSize + v.random.IntN(len(v.memory)-len(m.buf)+1))
	if err := v.access(v.peer.Write, v.peer.PostWrite, offset, m.fill()); err != nil {
		return err
	}
	clear(m.buf)
	if err := v.notify(notice{Payload: int64(m.number), Offset: offset, Size: int64(len(m.buf))}); err != nil {
		return err
	}
	if _, err := v.peer.Recv(forever, checkedTag, nil); err != nil {
		return err
	}
	if err := v.access(v.peer.Read, v.peer.PostRead, offset, m.buf); err != nil {
		return err
	}
	if err := lab.CheckPayload(m.buf, m.number, len(m.buf)); err != nil {
		return fmt.Errorf("after a read: %w", err)
	}
	self.counts[accesses].Add(3)
	return v.changeWord()
}

func (v *initiator) notify(n notice) error {
	encoded, err := binary.Append(nil, binary.LittleEndian, n)
	if err != nil {
		return err
	}
	return v.peer.Send(forever, noticeTag, encoded)
}

// access moves buf whole, or as a batch of two segments.
func (v *initiator) access(
	whole func(context.Context, fabric.Key, int64, []byte) error,
	batch func(fabric.Key, ...fabric.Segment) fabric.Request,
	offset int64, buf []byte,
) error {
	if v.random.IntN(2) == 0 {
		return whole(forever, v.key, offset, buf)
	}
	cut := v.random.IntN(len(buf) + 1)
	_, err := batch(v.key,
		fabric.Segment{Offset: offset + int64(cut), Buf: buf[cut:]},
		fabric.Segment{Offset: offset, Buf: buf[:cut]}).Wait(forever)
	return err
}

// changeWord finds out if this atomic or the one before applied other than once.
func (v *initiator) changeWord() (err error) {
	var old uint64
	value := v.random.Uint64()
	switch v.random.IntN(3) {
	case 0:
		old, err = v.peer.FetchAdd(forever, v.key, 0, value-v.word)
	case 1:
		old, err = v.peer.Swap(forever, v.key, 0, value)
	default:
		old, err = v.peer.CompareAndSwap(forever, v.key, 0, v.word, value)
	}
	if err == nil && old != v.word {
		return fmt.Errorf("an atomic found %#x in place of %#x", old, v.word)
	}
	v.word = value
	return err
}
