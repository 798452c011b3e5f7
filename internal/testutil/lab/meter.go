package lab

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// A meter keeps the Progress of one side of a stream.
type meter struct {
	mu          sync.Mutex // guards the rest
	changed     sync.Cond
	progress    Progress
	first, last time.Time
	ended       error
}

func (r *rankState) meter(stream int) *meter {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.meters[stream] == nil {
		m := new(meter)
		m.changed.L = &m.mu
		r.meters[stream] = m
	}
	return r.meters[stream]
}

func (m *meter) count(bytes int, wrong error) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &m.progress
	if p.Messages == 0 {
		m.first, m.last = now, now
	}
	p.Messages++
	p.Bytes += int64(bytes)
	p.Stall, m.last = max(p.Stall, now.Sub(m.last)), now
	if wrong != nil {
		p.Wrong++
		p.FirstWrong = cmp.Or(p.FirstWrong, wrong.Error())
	}
	m.changed.Broadcast()
}

func (m *meter) end(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = cmp.Or(err, errors.New("the stream has finished"))
	m.changed.Broadcast()
}

// read needs mu.
func (m *meter) read() Progress {
	p := m.progress
	if p.Messages > 0 {
		p.Elapsed = time.Since(m.first)
	}
	m.progress.Stall = 0
	return p
}

var readMeter = NewRole("read a meter", func(_ context.Context, r *Rank, stream int) (Progress, error) {
	m := r.meter(stream)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.read(), nil
})

type goal struct {
	Stream int
	Bytes  int64
}

var awaitBytes = NewRole("await more of a stream", func(_ context.Context, r *Rank, g goal) (time.Duration, error) {
	m := r.meter(g.Stream)
	m.mu.Lock()
	defer m.mu.Unlock()
	for target := m.progress.Bytes + g.Bytes; m.progress.Bytes < target; m.changed.Wait() {
		if m.ended != nil {
			return 0, m.ended
		}
	}
	return m.read().Stall, nil
})
