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
	attendanceTick = 10 * time.Millisecond

	// Counting ticks, not time, keeps a member that was itself stalled from giving up
	// on answers that it has yet to read.
	ticksBeforeAsking = 5   // without news
	ticksBeforeSilent = 40  // without news
	maxTicks          = 100 // in all

	// asksPerTick bounds the connections that one member opens.
	asksPerTick = 2
	maxAsks     = asksPerTick * ticksBeforeSilent

	// tablePart keeps a notice small enough to need no receive, on any path.
	tablePart = 960
	tableHead = 4 // the first entry's member
)

// A progress says how far a member had got when it heard of the deadline. Members'
// clocks differ by only a few, so the low bits are enough.
type progress = byte

const (
	progressUnknown progress = 0
	progressSilent  progress = 1    // it did not answer in time
	progressGone    progress = 2    // it has closed the group or ended, so nobody still waits for it
	progressClock   progress = 0x80 // the other bits are those of its clock
)

// An attendance is one member's table. A group needs only one, since it is broken afterwards.
type attendance struct {
	group *Group
	alarm alarm
	own   progress
	done  chan struct{} // closed when the table is final

	mu    sync.Mutex // guards the rest
	table []progress // by member; the entry for this one comes from the others too
	grown bool       // since it was last passed on
	told  []int      // the members that get each new table
}

func startAttendance(g *Group, a alarm, clock uint64) *attendance {
	at := &attendance{
		group: g, alarm: a, own: progressClock | progress(clock), done: make(chan struct{}),
		table: make([]progress, g.team.size), grown: true, told: g.team.cube.neighbours(),
	}
	go at.run()
	return at
}

func (at *attendance) run() {
	defer close(at.done)
	for ticks, quiet := 0, 0; ticks < maxTicks && quiet < ticksBeforeSilent; ticks++ {
		grown, unknown := at.passOn()
		if len(unknown) == 0 {
			return
		}
		quiet++
		if grown {
			quiet = 0
		} else if quiet >= ticksBeforeAsking {
			at.ask(unknown)
		}
		if !pause(at.group.process.lifetime, attendanceTick) || at.group.closed.Load() {
			return
		}
	}
	at.finish()
}

// passOn sends the table if it has grown, and lists the members that it still lacks.
func (at *attendance) passOn() (grown bool, unknown []int) {
	at.mu.Lock()
	defer at.mu.Unlock()
	grown, at.grown = at.grown, false
	if grown {
		at.send(at.told)
	}
	for member, p := range at.table {
		if p == progressUnknown {
			unknown = append(unknown, member)
		}
	}
	return grown, unknown
}

// ask sends the table to a few of these members that have not had it.
func (at *attendance) ask(members []int) {
	at.mu.Lock()
	defer at.mu.Unlock()
	members = slices.DeleteFunc(members, func(member int) bool { return member == at.group.team.me || slices.Contains(at.told, member) })
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	members = members[:min(len(members), asksPerTick)]
	at.told = append(at.told, members...)
	at.send(members)
}

// finish gives up on the members that have not answered.
func (at *attendance) finish() {
	at.mu.Lock()
	defer at.mu.Unlock()
	at.table = at.tableWithOwn()
	for member, p := range at.table {
		switch {
		case p != progressUnknown:
		case at.group.members.gone(member):
			at.table[member] = progressGone
		default:
			at.table[member] = progressSilent
		}
	}
	at.send(at.told)
}

func (at *attendance) tableWithOwn() []progress {
	table := slices.Clone(at.table)
	if me := at.group.team.me; table[me] == progressUnknown {
		table[me] = at.own
	}
	return table
}

func (at *attendance) send(members []int) {
	g, table := at.group, at.tableWithOwn()
	for first := 0; first < len(table); first += tablePart {
		g.tell(members, g.noticeOf(noticeAlarm, at.alarm), encodeTable(first, table[first:min(first+tablePart, len(table))]))
	}
}

func (at *attendance) resend(members []int) {
	at.mu.Lock()
	defer at.mu.Unlock()
	at.send(members)
}

// encoded returns the whole table.
func (at *attendance) encoded() []byte {
	at.mu.Lock()
	defer at.mu.Unlock()
	return encodeTable(0, at.table)
}

func encodeTable(first int, entries []progress) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(first)), entries...)
}

// merge adds part of another member's table, and sees that this one's goes to it.
func (at *attendance) merge(from int, encoded []byte) {
	at.mu.Lock()
	defer at.mu.Unlock()
	if len(encoded) < tableHead {
		return
	}
	first, entries := binary.LittleEndian.Uint32(encoded), encoded[tableHead:]
	if uint64(first)+uint64(len(entries)) > uint64(len(at.table)) {
		return
	}
	for i, p := range entries {
		if known := &at.table[int(first)+i]; *known == progressUnknown && p != progressUnknown {
			*known, at.grown = p, true
		}
	}
	if from != nobody && !slices.Contains(at.told, from) {
		at.told = append(at.told, from)
		at.send([]int{from})
	}
}

// missing waits for the final table, and lists the members that had not called the
// collective of this turn. Those still in an earlier one count only if no other is
// missing, since they are most likely waiting for that one.
func (at *attendance) missing(turn uint64) []int {
	<-at.done
	at.mu.Lock()
	defer at.mu.Unlock()
	var absent, behind []int
	for member, p := range at.table {
		ahead := int8((p-progress(2*turn))<<1) >> 1 // the difference of two 7-bit clocks
		switch {
		case p == progressGone:
		case p < progressClock || ahead <= 0 && ahead%2 == 0:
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
