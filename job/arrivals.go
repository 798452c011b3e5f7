package job

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// When a deadline passes in a collective, the members find out which of them have not
// made the call. Each keeps a table of how far every member has got, and passes it to its
// hypercube neighbours whenever it grows. Stopped members can cut the hypercube, so once
// the table stops growing, a member also sends it to those that it has not heard of.
//
// A member passes on its final table before it returns its error. So it may then exit,
// and nobody takes it for missing.

const (
	arrivalTick = 10 * time.Millisecond

	// Counting ticks, not time, keeps a member that was itself stalled from giving up
	// on answers that it has yet to read.
	ticksBeforeAsking = 5   // in which the table does not grow
	ticksBeforeSilent = 40  // in which the table does not grow
	maxTicks          = 100 // in all

	// asksPerTick bounds the connections that one member opens.
	asksPerTick = 2
	maxAsks     = asksPerTick * ticksBeforeSilent

	// tablePart keeps a notice small enough to need no receive, on any path.
	tablePart = 960
	tableHead = 4 // the first entry's member
)

// A progress says how far a member had got when it heard of the deadline. Members'
// phases differ by only a few, so the low bits are enough.
type progress = byte

const (
	progressUnknown progress = 0
	progressSilent  progress = 1    // it did not answer in time
	progressGone    progress = 2    // it has closed the group or ended, so nobody still waits for it
	progressPhase   progress = 0x80 // the other bits are those of its phase
)

// An arrivalCheck is one member's table. A group needs only one, since it is broken
// afterwards.
type arrivalCheck struct {
	group *Group
	abort abort
	own   progress
	done  chan struct{} // closed when the table is final

	mu         sync.Mutex // guards the rest
	table      []progress // by member; the entry for this one comes from the others too
	grown      bool       // since it was last passed on
	recipients []int      // the members that get each new table
}

func startArrivalCheck(g *Group, a abort, phase uint64) *arrivalCheck {
	ac := &arrivalCheck{
		group: g, abort: a, own: progressPhase | progress(phase), done: make(chan struct{}),
		table: make([]progress, g.coll.size), grown: true, recipients: g.coll.cube.neighbours(),
	}
	go ac.run()
	return ac
}

func (ac *arrivalCheck) run() {
	defer close(ac.done)
	for ticks, quiet := 0, 0; ticks < maxTicks && quiet < ticksBeforeSilent; ticks++ {
		grown, unknown := ac.passOn()
		if len(unknown) == 0 {
			return
		}
		quiet++
		if grown {
			quiet = 0
		} else if quiet >= ticksBeforeAsking {
			ac.ask(unknown)
		}
		time.Sleep(arrivalTick)
		if ac.group.stopped() {
			return
		}
	}
	ac.finish()
}

// passOn sends the table if it has grown, and lists the members that it still lacks.
func (ac *arrivalCheck) passOn() (grown bool, unknown []int) {
	ac.mu.Lock()
	defer ac.mu.Unlock()
	grown, ac.grown = ac.grown, false
	if grown {
		ac.send(ac.recipients)
	}
	for member, p := range ac.table {
		if p == progressUnknown {
			unknown = append(unknown, member)
		}
	}
	return grown, unknown
}

// ask sends the table to a few of these members that have not had it.
func (ac *arrivalCheck) ask(members []int) {
	ac.mu.Lock()
	defer ac.mu.Unlock()
	members = slices.DeleteFunc(members, func(member int) bool { return member == ac.group.coll.me || slices.Contains(ac.recipients, member) })
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	members = members[:min(len(members), asksPerTick)]
	ac.recipients = append(ac.recipients, members...)
	ac.send(members)
}

// finish gives up on the members that have not answered.
func (ac *arrivalCheck) finish() {
	ac.mu.Lock()
	defer ac.mu.Unlock()
	ac.table = ac.tableWithOwn()
	for member, p := range ac.table {
		switch {
		case p != progressUnknown:
		case ac.group.members.gone(member):
			ac.table[member] = progressGone
		default:
			ac.table[member] = progressSilent
		}
	}
	ac.send(ac.recipients)
}

func (ac *arrivalCheck) tableWithOwn() []progress {
	table := slices.Clone(ac.table)
	if me := ac.group.coll.me; table[me] == progressUnknown {
		table[me] = ac.own
	}
	return table
}

func (ac *arrivalCheck) send(members []int) {
	g, table := ac.group, ac.tableWithOwn()
	for first := 0; first < len(table); first += tablePart {
		g.notify(members, g.noticeOf(noticeAbort, ac.abort), encodeTable(first, table[first:min(first+tablePart, len(table))]))
	}
}

func (ac *arrivalCheck) resend(members []int) {
	ac.mu.Lock()
	defer ac.mu.Unlock()
	ac.send(members)
}

// encoded returns the whole table.
func (ac *arrivalCheck) encoded() []byte {
	ac.mu.Lock()
	defer ac.mu.Unlock()
	return encodeTable(0, ac.table)
}

func encodeTable(first int, entries []progress) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(first)), entries...)
}

// merge adds part of another member's table, and sees that this one's goes to it.
func (ac *arrivalCheck) merge(from int, encoded []byte) {
	ac.mu.Lock()
	defer ac.mu.Unlock()
	if len(encoded) < tableHead {
		return
	}
	first, entries := binary.LittleEndian.Uint32(encoded), encoded[tableHead:]
	if uint64(first)+uint64(len(entries)) > uint64(len(ac.table)) {
		return
	}
	for i, p := range entries {
		if known := &ac.table[int(first)+i]; *known == progressUnknown && p != progressUnknown {
			*known, ac.grown = p, true
		}
	}
	if from != noMember && !slices.Contains(ac.recipients, from) {
		ac.recipients = append(ac.recipients, from)
		ac.send([]int{from})
	}
}

// missing waits for the final table, and lists the members that had not called the
// collective of this seq. Those still in an earlier one count only if no other is
// missing, since they are most likely waiting for that one.
func (ac *arrivalCheck) missing(seq uint64) []int {
	<-ac.done
	ac.mu.Lock()
	defer ac.mu.Unlock()
	var absent, behind []int
	for member, p := range ac.table {
		ahead := int8((p-progress(2*seq))<<1) >> 1 // the difference of two 7-bit phases
		switch {
		case p == progressGone:
		case p < progressPhase || ahead <= 0 && ahead%2 == 0:
			absent = append(absent, member)
		case ahead < 0:
			behind = append(behind, member)
		}
	}
	if absent == nil {
		return behind
	}
	return absent
}
