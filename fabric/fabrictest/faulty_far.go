package fabrictest

// A farNetwork lets a port in the far process belong to a Faulty in the near one.
// Rails go by the near process's names, which another host need not share.
type farNetwork struct{ handle[*Faulty] }

func (n farNetwork) join(signal func()) int { return joinNetwork.on(n.handle, keep(n.t, signal)) }
func (n farNetwork) leave(port int)         { leaveNetwork.on(n.handle, port) }

func (n farNetwork) downAmong(devices []string) []string {
	if n.t.apart {
		return nil
	}
	return listDown.on(n.handle, devices)
}

func (n farNetwork) newLink(port int, _, remote string) (uint64, error) {
	return newLink.on(n.handle, linkRequest{port, remote}).split()
}

func (n farNetwork) answerLink(e linkEnd) bool { return answerLink.on(n.handle, e) }
func (n farNetwork) dropLink(e linkEnd)        { dropLink.on(n.handle, e) }
func (n farNetwork) weather(e linkEnd) weather { return linkWeather.on(n.handle, e) }
func (n farNetwork) admit(e linkEnd) weather   { return admitFrame.on(n.handle, e) }
func (n farNetwork) uncount(e linkEnd)         { uncountFrame.on(n.handle, e) }

type linkRequest struct {
	Port   int
	Device string
}

var (
	signalPort  = defineAction("faulty.signal", func(_ call, signal func(), _ none) { signal() })
	joinNetwork = define("faulty.join", func(c call, f *Faulty, signal id[func()]) int {
		return f.join(func() { signalPort.start(signal.at(c.caller), none{}) })
	})
	leaveNetwork = defineAction("faulty.leave", func(_ call, f *Faulty, port int) { f.leave(port) })
	listDown     = define("faulty.down", func(_ call, f *Faulty, devices []string) []string { return f.downAmong(devices) })
	newLink      = define("faulty.dial", func(_ call, f *Faulty, r linkRequest) answer[uint64] {
		return answerOf(f.newLink(r.Port, r.Device, ""))
	})
	answerLink   = define("faulty.answer", func(_ call, f *Faulty, e linkEnd) bool { return f.answerLink(e) })
	dropLink     = defineAction("faulty.drop", func(_ call, f *Faulty, e linkEnd) { f.dropLink(e) })
	linkWeather  = define("faulty.weather", func(_ call, f *Faulty, e linkEnd) weather { return f.weather(e) })
	admitFrame   = define("faulty.admit", func(_ call, f *Faulty, e linkEnd) weather { return f.admit(e) })
	uncountFrame = defineAction("faulty.uncount", func(_ call, f *Faulty, e linkEnd) { f.uncount(e) })
)
