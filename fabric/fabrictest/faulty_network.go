package fabrictest

import "slices"

// A network is what the ports of a [Faulty] share: the state of each rail and link.
// Ports and links go by number, since a port may be in another process.
type network interface {
	// join adds a port. Any change calls signal, perhaps with a lock held.
	join(signal func()) (port int)
	leave(port int)
	downAmong(devices []string) (down []string)

	newLink(port int, local, remote string) (link uint64, err error)
	// update applies an event at one end of a link, and returns the new state.
	update(linkEnd, linkEvent) linkState
}

type linkEvent uint8

const (
	noEvent      linkEvent = iota
	helloArrived           // the state is zero if the link is no longer wanted
	frameOffered           // fires what was waiting for this frame, and counts it
	frameRefused           // takes that count back
	endClosed
)

// A linkEnd is a link as one of its ports sees it.
type linkEnd struct {
	Port int
	Link uint64
}

// A link is what the two ends of a connection share. An accepted Conn does not
// say which rail it is on, so the dialler first sends a hello: one uncounted
// frame with the link's number.
type link struct {
	rail              *faultyRail
	breaks            int // the rail's, when dialled
	dialler, acceptor int
	answered          bool
	ends              int // that have yet to drop it
}

// linkState is the state of a link as one end sees it.
type linkState struct {
	Broken             error
	Answered           bool // the other end has the hello
	SendHeld, RecvHeld bool
}

func (w linkState) silent() bool { return w.SendHeld || w.RecvHeld }

// A portState is what a Faulty knows of one port.
type portState struct {
	signal  func()
	crashed bool
}

func (f *Faulty) join(signal func()) (port int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ports = append(f.ports, portState{signal: signal})
	return len(f.ports) - 1
}

func (f *Faulty) leave(port int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ports[port].signal = func() {}
}

func (f *Faulty) downAmong(devices []string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(devices, func(device string) bool { return !f.rail(device).down })
}

func (f *Faulty) newLink(port int, local, _ string) (uint64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	rail := f.rail(local)
	switch {
	case f.ports[port].crashed:
		return 0, errCrashed
	case rail.down:
		return 0, errLinkDown
	}
	f.lastLink++
	f.links[f.lastLink] = &link{rail: rail, breaks: rail.breaks, dialler: port, ends: 1}
	return f.lastLink, nil
}

func (f *Faulty) update(e linkEnd, event linkEvent) linkState {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.links[e.Link]
	switch event {
	case helloArrived:
		if l == nil || l.answered || f.ports[e.Port].crashed {
			return linkState{}
		}
		l.acceptor, l.answered, l.ends = e.Port, true, 2
		f.ports[l.dialler].signal()
	case frameOffered:
		f.fireDue(l.rail)
		f.frames++
		l.rail.frames++
	case frameRefused:
		f.frames--
		l.rail.frames--
	case endClosed:
		l.ends--
		if l.ends == 0 {
			delete(f.links, e.Link)
		}
	}
	return f.stateAt(l, e.Port)
}

// stateAt needs mu held.
func (f *Faulty) stateAt(l *link, port int) (w linkState) {
	switch {
	case f.ports[port].crashed:
		w.Broken = errCrashed
	case l.breaks != l.rail.breaks:
		w.Broken = l.rail.brokenBy
	}
	w.Answered = l.answered
	switch {
	case !l.answered: // a dial needs both directions
		w.SendHeld = l.rail.forward || l.rail.backward
		w.RecvHeld = w.SendHeld
	case port == min(l.dialler, l.acceptor):
		w.SendHeld, w.RecvHeld = l.rail.forward, l.rail.backward
	default:
		w.SendHeld, w.RecvHeld = l.rail.backward, l.rail.forward
	}
	return w
}
