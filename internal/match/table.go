package match

import (
	"math/bits"
	"math/rand/v2"
)

// seed keeps a peer from choosing tags that collide.
var seed = [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64()}

// A table hashes entries by the key that one shape gives them. Entries with the
// same key share a bucket, oldest first.
type table[T any] struct {
	shape   shape
	via     int
	buckets []list[T] // a power of two of them, and no fewer than entries
	len     int
}

func mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

// Tags that differ only in this many low bits get buckets in a row, which spares programs that count
// their tags a cache miss for each.
const nearBits = 6

func (t *table[T]) bucket(key Envelope) *list[T] {
	hash := mix(mix(key.Tag>>nearBits^seed[0], key.Space^seed[1])^key.Source, seed[2]|1) + key.Tag%(1<<nearBits)
	return &t.buckets[hash&uint64(len(t.buckets)-1)]
}

func (t *table[T]) insert(e *Entry[T]) {
	if t.len == len(t.buckets) {
		t.grow()
	}
	t.bucket(t.shape.key(e.Envelope)).insert(e, t.via)
	t.len++
}

func (t *table[T]) remove(e *Entry[T]) {
	t.bucket(t.shape.key(e.Envelope)).remove(e, t.via)
	t.len--
}

// oldest returns the first entry with the same key as the envelope.
func (t *table[T]) oldest(envelope Envelope) *Entry[T] {
	key := t.shape.key(envelope)
	e := t.bucket(key).front
	for e != nil && t.shape.key(e.Envelope) != key {
		e = e.links[t.via].next
	}
	return e
}

func (t *table[T]) grow() {
	old := t.buckets
	t.buckets = make([]list[T], max(8, 2*len(old)))
	for _, bucket := range old {
		for e := bucket.front; e != nil; {
			next := e.links[t.via].next
			t.bucket(t.shape.key(e.Envelope)).insert(e, t.via)
			e = next
		}
	}
}
