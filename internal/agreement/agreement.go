// Package agreement has the members of a group agree on which of them survive. It does no I/O
// and reads no clock, so a seeded simulation drives the code that ships.
//
// Each member follows the lowest one that it does not know to be gone: the coordinator.
//
//  1. The coordinator waits until every member has joined it or is gone.
//  2. It proposes those that remain, or else the proposal that it last accepted.
//  3. Once every member has accepted or is gone, it decides, and tells them.
//
// So nobody decides before all that remain hold the proposal, and any later coordinator proposes
// the same. That holds even if a member decides and is gone at once. The decision has every
// member that is never gone, and none that did not start. It may have some that went later.
//
// Messages from one member to another must arrive in order unless either is gone, and the end of a
// watched member must be reported. If two live members are reported gone to each other, all still
// decide, but they may decide differently.
package agreement

import "slices"

// A Kind is a step of the protocol.
type Kind uint8

const (
	ask     Kind = iota + 1 // from a coordinator, so that a member that has decided says so
	join                    // to the coordinator
	propose                 // from the coordinator, with a set
	accept                  // to the coordinator
	decide                  // from any member that has decided, with the set
)

// AsksForDecision reports whether a member that has decided must answer this step.
func (k Kind) AsksForDecision() bool { return k == ask || k == join }

// A Message passes between two members.
type Message struct {
	Kind Kind
	Set  Set
}

// Refusal returns a decision with no members. It answers one that was left out of a group of this
// size, and asks when the real decision is no longer kept.
func Refusal(size int) Message { return Message{decide, setOf(size, nil)} }

// A Host acts for a [Member]. Its methods must not call the member.
type Host interface {
	Send(to int, m Message)
	// Watch asks for a call of [Member.Gone] if the other member ends. It may be repeated.
	Watch(member int)
	// Prepare comes before this member accepts a set. So when any member decides,
	// all that remain have prepared that set.
	Prepare(Set)
}

// A Member is one member's state in one agreement. It must go on receiving after it has
// decided, for as long as it is not gone. It is not safe for concurrent use.
type Member struct {
	host   Host
	me     int
	others []other // by member, this one too

	started     bool
	coordinator int  // once started
	proposed    bool // as the coordinator
	awaited     int  // the coordinator needs nothing more of the members below this one
	accepted    Set  // nil until it accepts a proposal
	decision    Set  // nil until it decides
}

type other struct {
	gone, joined, accepted bool
	waiting                bool // it has sent something, and so needs the decision
}

// New returns the state of member me, of size in all. It only takes note of events until Start.
func New(host Host, me, size int) *Member {
	return &Member{host: host, me: me, others: make([]other, size), coordinator: -1}
}

// Start has the member take part.
func (m *Member) Start() {
	m.started = true
	m.advance()
}

// Gone reports that another member has ended, or takes no more part.
func (m *Member) Gone(member int) {
	if member != m.me {
		m.others[member].gone = true
		m.advance()
	}
}

// Receive handles another member's message. It ignores one that makes no sense.
func (m *Member) Receive(from int, message Message) {
	sender := &m.others[from]
	hasSet := message.Kind == propose || message.Kind == decide
	if from == m.me || sender.gone || hasSet && !message.Set.fits(len(m.others)) {
		return
	}
	if m.decision != nil {
		if message.Kind.AsksForDecision() {
			m.tell(from)
		}
		return
	}
	switch message.Kind {
	case ask:
		sender.waiting = true
	case join:
		sender.waiting, sender.joined = true, true
	case propose:
		if from == m.coordinator {
			m.accept(message.Set)
			m.host.Send(from, Message{Kind: accept})
		}
	case accept:
		sender.accepted = m.proposed
	case decide:
		if m.started {
			sender.waiting = false
			m.decide(message.Set)
		}
	}
	m.advance()
}

// Decision returns the survivors, or nil if the member has not decided.
func (m *Member) Decision() Set { return m.decision }

// Coordinator returns the member that this one follows, which may be itself, or -1 before Start.
func (m *Member) Coordinator() int { return m.coordinator }

// Awaited lists the members whose answers this one needs next.
func (m *Member) Awaited() (members []int) {
	if m.coordinator != m.me {
		return []int{m.coordinator}
	}
	for member := range m.others {
		if !m.answered(member) {
			members = append(members, member)
		}
	}
	return members
}

func (m *Member) advance() {
	if !m.started || m.decision != nil {
		return
	}
	if m.coordinator < 0 || m.others[m.coordinator].gone {
		m.follow(slices.IndexFunc(m.others, func(o other) bool { return !o.gone }))
	}
	if m.coordinator != m.me {
		return
	}
	if !m.proposed && m.allAnswered() {
		m.propose()
	}
	if m.proposed && m.allAnswered() {
		m.decide(m.accepted)
	}
}

func (m *Member) follow(coordinator int) {
	m.coordinator = coordinator
	if coordinator != m.me {
		m.host.Watch(coordinator)
		m.host.Send(coordinator, Message{Kind: join})
		return
	}
	for _, member := range m.remaining() {
		m.host.Watch(member)
		m.host.Send(member, Message{Kind: ask})
	}
}

// remaining lists the other members that are not known to be gone.
func (m *Member) remaining() (members []int) {
	for member, o := range m.others {
		if member != m.me && !o.gone {
			members = append(members, member)
		}
	}
	return members
}

// answered reports whether the coordinator has what it needs of a member in this step.
func (m *Member) answered(member int) bool {
	o := m.others[member]
	return member == m.me || o.gone || o.accepted || o.joined && !m.proposed
}

func (m *Member) allAnswered() bool {
	for m.awaited < len(m.others) && m.answered(m.awaited) {
		m.awaited++
	}
	return m.awaited == len(m.others)
}

func (m *Member) propose() {
	remaining := m.remaining()
	if m.accepted == nil { // or else an earlier coordinator may have decided it
		m.accept(setOf(len(m.others), append(remaining, m.me)))
	}
	m.proposed, m.awaited = true, 0
	for _, member := range remaining {
		m.host.Send(member, Message{propose, m.accepted})
	}
}

func (m *Member) accept(set Set) {
	m.accepted = set
	m.host.Prepare(set)
}

func (m *Member) decide(set Set) {
	m.decision = set
	for _, member := range m.remaining() {
		if m.others[member].waiting {
			m.tell(member)
		}
	}
}

func (m *Member) tell(member int) { m.host.Send(member, Message{decide, m.decision}) }
