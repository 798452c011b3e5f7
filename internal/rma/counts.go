package rma

// Counts are accesses by kind. A batch is one access.
type Counts struct{ Reads, Writes, Atomics uint64 }

func (c *Counts) add(needs Rights) {
	switch needs {
	case RemoteRead:
		c.Reads++
	case RemoteWrite:
		c.Writes++
	default:
		c.Atomics++
	}
}

// Totals are the accesses that we have started, and those of peers that we have admitted.
type Totals struct{ Started, Served Counts }

func (s *Session) countStarted(needs Rights) {
	s.Totals.Started.add(needs)
	s.domain.Totals.Started.add(needs)
}

func (s *Session) countServed(needs Rights) {
	s.Totals.Served.add(needs)
	s.domain.Totals.Served.add(needs)
}
