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
	// answerLink completes the link that a greeting names, if it is still wanted.
	answerLink(linkEnd) bool
	dropLink(linkEnd)

	weather(linkEnd) weather
	// admit fires what was waiting for the link's next frame, and counts that frame.
	admit(linkEnd) weather
	// uncount takes back a frame that was refused.
	uncount(linkEnd)
}

// A linkEnd is a link as one of its ports sees it.
type linkEnd struct {
	Port int
	Link uint64
}

// A link is what the two ends of a connection share. An accepted Conn does not
// say which rail it is on, so the dialler first sends a greeting: one uncounted
// frame with the link's number.
type link struct {
	rail              *faultyRail
	breaks            int // the rail's, when dialled
	dialler, acceptor int
	answered          bool
	ends              int // that have yet to drop it
}

// weather is how a link looks from one end.
type weather struct {
	Broken     outcome
	Answered   bool // the other end has the greeting
	Mute, Deaf bool // what we send, or are sent, is held up
}

func (w weather) silent() bool { return w.Mute || w.Deaf }

// A member is a port of a Faulty.
type member struct {
	signal  func()
	crashed bool
}

func (f *Faulty) join(signal func()) (port int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ports = append(f.ports, member{signal: signal})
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
	if l.ends--; l.ends == 0 {
		delete(f.links, e.Link)
	}
}

func (f *Faulty) weather(e linkEnd) weather {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.weatherAt(e)
}

// weatherAt needs mu held.
func (f *Faulty) weatherAt(e linkEnd) (w weather) {
	l := f.links[e.Link]
	switch {
	case f.ports[e.Port].crashed:
		w.Broken.err = errCrashed
	case l.breaks != l.rail.breaks:
		w.Broken.err = l.rail.brokenBy
	}
	w.Answered = l.answered
	switch {
	case !l.answered: // a dial needs both directions
		w.Mute = l.rail.forward || l.rail.backward
		w.Deaf = w.Mute
	case e.Port == min(l.dialler, l.acceptor):
		w.Mute, w.Deaf = l.rail.forward, l.rail.backward
	default:
		w.Mute, w.Deaf = l.rail.backward, l.rail.forward
	}
	return w
}

func (f *Faulty) admit(e linkEnd) weather {
	f.mu.Lock()
	defer f.mu.Unlock()
	rail := f.links[e.Link].rail
	f.fireDue(rail)
	f.frames++
	rail.frames++
	return f.weatherAt(e)
}

func (f *Faulty) uncount(e linkEnd) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.frames--
	f.links[e.Link].rail.frames--
}
