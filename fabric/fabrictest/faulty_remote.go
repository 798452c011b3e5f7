package fabrictest

// A remoteNetwork lets a port in the far process belong to a Faulty in the near one.
// Rails go by the near process's names, which another host need not share.
type remoteNetwork struct{ handle[*Faulty] }

func (n remoteNetwork) join(signal func()) int    { return networkJoin(n, store(n.t, &signal)) }
func (n remoteNetwork) leave(port int)            { networkLeave(n, port) }
func (n remoteNetwork) answerLink(e linkEnd) bool { return networkAnswer(n, e) }
func (n remoteNetwork) dropLink(e linkEnd)        { networkDrop(n, e) }
func (n remoteNetwork) state(e linkEnd) linkState { return networkState(n, e) }
func (n remoteNetwork) admit(e linkEnd) linkState { return networkAdmit(n, e) }
func (n remoteNetwork) uncount(e linkEnd)         { networkUncount(n, e) }

func (n remoteNetwork) newLink(port int, _, remote string) (uint64, error) {
	return networkDial(n, port, remote)
}

func (n remoteNetwork) downAmong(devices []string) []string {
	if n.t.twoHosts {
		return nil
	}
	return networkDown(n, devices)
}

func (s linkState) portable() linkState {
	s.Broken = portable(s.Broken)
	return s
}

var (
	signalPort   = bestEffort(func(signal handle[*func()]) { (*signal.local())() })
	networkJoin  = remote(func(n remoteNetwork, s handle[*func()]) int { return n.local().join(func() { signalPort(s) }) })
	networkLeave = remote(func(n remoteNetwork, port int) { n.local().leave(port) })
	networkDown  = remote(func(n remoteNetwork, devices []string) []string { return n.local().downAmong(devices) })
	networkDial  = remote(func(n remoteNetwork, port int, device string) (uint64, error) {
		return n.local().newLink(port, device, "")
	})
	networkAnswer  = remote(func(n remoteNetwork, e linkEnd) bool { return n.local().answerLink(e) })
	networkDrop    = remote(func(n remoteNetwork, e linkEnd) { n.local().dropLink(e) })
	networkState   = remote(func(n remoteNetwork, e linkEnd) linkState { return n.local().state(e).portable() })
	networkAdmit   = remote(func(n remoteNetwork, e linkEnd) linkState { return n.local().admit(e).portable() })
	networkUncount = remote(func(n remoteNetwork, e linkEnd) { n.local().uncount(e) })
)
