package engine

// Discard drops the messages that match and find no receive, until it is cancelled.
func (e *Endpoint) Discard(role Role, s Selector) Request {
	e.lock()
	defer e.unlock()
	m, o := &e.matcher, e.newOp(discardOp, s.From, nil)
	o.role = role
	if s.From != nil && s.From.e != e {
		o.peer = nil
		o.finish(errForeignPeer)
		return o.request()
	}
	m.describe(o, s)
	for entry := m.messages.Find(&o.entry.Pattern); entry != nil; entry = m.messages.Find(&o.entry.Pattern) {
		m.messages.Remove(entry)
		entry.Value.discard(o)
	}
	switch err := m.whyNoneCanCome(o.peer, s.Space); {
	case err != nil:
		o.finish(err)
	case m.discards.Len() >= maxReceives:
		o.finish(errTooManyDiscards)
	default:
		o.owner = (*discardOwner)(m)
		m.discards.Add(&o.entry)
	}
	e.flush()
	return o.request()
}

// discardOwner is the matcher as the owner of its discards.
type discardOwner matcher

func (m *discardOwner) cancel(o *op, cause error) {
	m.discards.Remove(&o.entry)
	o.finish(cause)
}

// discard drops a message that is in no queue. To its sender, it has been received.
func (m *message) discard(by *op) {
	by.status.Len++
	m.end(0)
}
