package fabrictest_test

import "github.com/weft-fabric/weft/fabric/provider"

// A brokenProvider is a correct provider with some of its calls replaced. Each hook gets
// the correct object, and the call's own arguments.
type brokenProvider struct {
	provider.Provider

	open   func()
	traits func(*provider.Traits)
	rails  func([]provider.Rail) []provider.Rail
	dial   func(p provider.Port, local, remote provider.Rail, sink provider.Sink) (provider.Conn, error)
	poll   func(p provider.Port, thorough bool) bool
	arm    func(p provider.Port) (int, bool)
	wake   func(provider.Host)
	conn   func(provider.Conn) provider.Conn
	sink   func(provider.Sink) provider.Sink
}

func (s *brokenProvider) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	if s.open != nil {
		s.open()
	}
	port, err := s.Provider.Open(brokenHost{host, s}, options)
	return brokenPort{port, s}, err
}

func hooked[T any](hook func(T) T, correct T) T {
	if hook == nil {
		return correct
	}
	return hook(correct)
}

type brokenHost struct {
	provider.Host
	*brokenProvider
}

func (h brokenHost) Accept(conn provider.Conn) provider.Sink {
	return hooked(h.sink, h.Host.Accept(hooked(h.conn, conn)))
}

func (h brokenHost) Wake() {
	if h.wake != nil {
		h.wake(h.Host)
		return
	}
	h.Host.Wake()
}

type brokenPort struct {
	provider.Port
	*brokenProvider
}

func (p brokenPort) Traits() provider.Traits {
	traits := p.Port.Traits()
	if p.traits != nil {
		p.traits(&traits)
	}
	return traits
}

func (p brokenPort) Rails() []provider.Rail { return hooked(p.rails, p.Port.Rails()) }

func (p brokenPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	dial := p.dial
	if dial == nil {
		dial = provider.Port.Dial
	}
	conn, err := dial(p.Port, local, remote, hooked(p.sink, sink))
	if err != nil {
		return nil, err
	}
	return hooked(p.conn, conn), nil
}

func (p brokenPort) Poll(thorough bool) bool {
	if p.poll != nil {
		return p.poll(p.Port, thorough)
	}
	return p.Port.Poll(thorough)
}

func (p brokenPort) Arm() (int, bool) {
	if p.arm != nil {
		return p.arm(p.Port)
	}
	return p.Port.Arm()
}

// onFrame makes a sink hook that replaces Frame. It numbers each Conn's frames from 1.
func onFrame(deliver func(sink provider.Sink, n int, head *provider.Head, body []byte)) func(provider.Sink) provider.Sink {
	return func(sink provider.Sink) provider.Sink { return &frameHook{Sink: sink, deliver: deliver} }
}

type frameHook struct {
	provider.Sink
	deliver func(provider.Sink, int, *provider.Head, []byte)
	frames  int
}

func (h *frameHook) Frame(head *provider.Head, body []byte) {
	h.frames++
	h.deliver(h.Sink, h.frames, head, body)
}

type neverWritable struct{ provider.Sink }

func (neverWritable) Writable() {}

type neverDown struct{ provider.Sink }

func (neverDown) Down(error) {}

type downTwice struct{ provider.Sink }

func (s downTwice) Down(err error) {
	s.Sink.Down(err)
	s.Sink.Down(err)
}

type alwaysGone struct{ provider.Sink }

func (s alwaysGone) Down(error) { s.Sink.Down(provider.ErrGone) }

type neverUp struct{ provider.Sink }

func (neverUp) Up() {}

// keepsBuffer sends only on Flush, from the caller's memory.
type keepsBuffer struct {
	provider.Conn
	head provider.Head
	body []byte
	full bool
}

func (c *keepsBuffer) Send(head *provider.Head, body []byte) bool {
	c.Flush()
	if c.full {
		return false
	}
	c.head, c.body, c.full = *head, body, true
	return true
}

func (c *keepsBuffer) Flush() {
	c.full = c.full && !c.Conn.Send(&c.head, c.body)
	c.Conn.Flush()
}

// refusesButSends refuses its third frame, but sends it.
type refusesButSends struct {
	provider.Conn
	frames int
}

func (c *refusesButSends) Send(head *provider.Head, body []byte) bool {
	c.frames++
	return c.Conn.Send(head, body) && c.frames != 3
}

type neverRefuses struct{ provider.Conn }

func (c neverRefuses) Send(head *provider.Head, body []byte) bool {
	c.Conn.Send(head, body)
	return true
}

type neverCloses struct{ provider.Conn }

func (neverCloses) Close() {}

type alwaysStuck struct{ provider.Conn }

func (alwaysStuck) Stuck() bool { return true }

// eagerLanding asks where a lent frame goes only once, and goes on using that.
type eagerLanding struct {
	provider.Sink
	head provider.Head
	body []byte
}

func (s *eagerLanding) Landing(head *provider.Head, size, offset int) []byte {
	if s.body == nil || s.head != *head {
		s.head, s.body = *head, s.Sink.Landing(head, size, 0)
	}
	return s.body[offset:]
}

type lendingConn interface {
	provider.Conn
	provider.Lender
}

type neverReclaims struct{ lendingConn }

func (neverReclaims) Reclaim(uint64) {}

type directConn interface {
	provider.Conn
	provider.Direct
}

type neverRevokes struct{ directConn }

func (neverRevokes) Revoke(provider.Key) {}

// shortReader leaves out the last byte of a read.
type shortReader struct{ directConn }

func (c shortReader) Read(dst []byte, key provider.Key, token uint64) {
	c.directConn.Read(dst[:max(1, len(dst)-1)], key, token)
}

// lateWriter touches the buffer of its first read as it closes.
type lateWriter struct {
	directConn
	dst []byte
}

func (c *lateWriter) Read(dst []byte, key provider.Key, token uint64) {
	if c.dst == nil {
		c.dst = dst
	}
	c.directConn.Read(dst, key, token)
}

func (c *lateWriter) Close() {
	if c.dst != nil {
		c.dst[0]++
	}
	c.directConn.Close()
}

type writingConn interface {
	provider.Conn
	provider.DirectWriter
}

type shortWriter struct{ writingConn }

func (c shortWriter) Write(src []byte, key provider.Key, token uint64) {
	c.writingConn.Write(src[:len(src)-1], key, token)
}

type alwaysWritable struct{ writingConn }

func (c alwaysWritable) Expose(buf []byte) (provider.Key, bool) { return c.ExposeWritable(buf) }

type keepsWritable struct{ writingConn }

func (keepsWritable) Revoke(provider.Key) {}

type neverCopyDone struct{ provider.Sink }

func (neverCopyDone) CopyDone(uint64, error) {}
