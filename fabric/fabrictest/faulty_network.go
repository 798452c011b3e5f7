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
	// answerLink completes the link that a hello names, if it is still wanted.
	answerLink(linkEnd) bool
	dropLink(linkEnd)

	state(linkEnd) linkState
	// admit fires what was waiting for the link's next frame, and counts that frame.
	admit(linkEnd) linkState
	// uncount takes back a frame that was refused.
	uncount(linkEnd)
}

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

func (f *Faulty) answerLink(e linkEnd) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.links[e.Link]
	if l == nil || l.answered || f.ports[e.Port].crashed {
		return false
	}
	l.acceptor, l.answered, l.ends = e.Port, true, 2
	f.ports[l.dialler].signal()
	return true
}

func (f *Faulty) dropLink(e linkEnd) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.links[e.Link]
	l.ends--
	if l.ends == 0 {
		delete(f.links, e.Link)
	}
}

func (f *Faulty) state(e linkEnd) linkState {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stateAt(e)
}

// stateAt needs mu held.
func (f *Faulty) stateAt(e linkEnd) (w linkState) {
	l := f.links[e.Link]
	switch {
	case f.ports[e.Port].crashed:
		w.Broken = errCrashed
	case l.breaks != l.rail.breaks:
		w.Broken = l.rail.brokenBy
	}
	w.Answered = l.answered
	switch {
	case !l.answered: // a dial needs both directions
		w.SendHeld = l.rail.forward || l.rail.backward
		w.RecvHeld = w.SendHeld
	case e.Port == min(l.dialler, l.acceptor):
		w.SendHeld, w.RecvHeld = l.rail.forward, l.rail.backward
	default:
		w.SendHeld, w.RecvHeld = l.rail.backward, l.rail.forward
	}
	return w
}

func (f *Faulty) admit(e linkEnd) linkState {
	f.mu.Lock()
	defer f.mu.Unlock()
	rail := f.links[e.Link].rail
	f.fireDue(rail)
	f.frames++
	rail.frames++
	return f.stateAt(e)
}

func (f *Faulty) uncount(e linkEnd) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.frames--
	f.links[e.Link].rail.frames--
}
