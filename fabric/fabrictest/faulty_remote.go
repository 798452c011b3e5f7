package fabrictest

// A remoteNetwork lets a port in the far process belong to a Faulty in the near one.
// Rails go by the near process's names, which another host need not share.
type remoteNetwork struct{ handle[*Faulty] }

func (n remoteNetwork) join(signal func()) int { return networkJoin(n, store(n.t, &signal)) }
func (n remoteNetwork) leave(port int)         { networkLeave(n, port) }

func (n remoteNetwork) newLink(port int, _, remote string) (uint64, error) {
	return networkDial(n, port, remote)
}

func (n remoteNetwork) downAmong(devices []string) []string {
	if n.t.twoHosts {
		return nil
	}
	return networkDown(n, devices)
}

func (n remoteNetwork) update(e linkEnd, event linkEvent) linkState {
	return networkUpdate(n, e, event)
}

var (
	signalPort   = bestEffort(func(signal handle[*func()]) { (*signal.local())() })
	networkJoin  = remote(func(n remoteNetwork, s handle[*func()]) int { return n.local().join(func() { signalPort(s) }) })
	networkLeave = remote(func(n remoteNetwork, port int) { n.local().leave(port) })
	networkDown  = remote(func(n remoteNetwork, devices []string) []string { return n.local().downAmong(devices) })
	networkDial  = remote(func(n remoteNetwork, port int, device string) (uint64, error) {
		return n.local().newLink(port, device, "")
	})
	networkUpdate = remote(func(n remoteNetwork, e linkEnd, event linkEvent) linkState {
		state := n.local().update(e, event)
		state.Broken = portable(state.Broken)
		return state
	})
)
