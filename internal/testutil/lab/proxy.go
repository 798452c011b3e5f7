package lab

import (
	"io"
	"net"
	"sync"
)

// A Proxy ends TCP connections on one host, and makes its own to a server.
type Proxy struct {
	layout     *Layout
	host       Host
	at, server string

	listener net.Listener
	running  sync.WaitGroup

	mu    sync.Mutex // guards conns
	conns []net.Conn // nil while it is stopped
}

// Proxy starts one, which runs until the test ends.
func (l *Layout) Proxy(h Host, at, server string) *Proxy {
	l.network.t.Helper()
	p := &Proxy{layout: l, host: h, at: at, server: server}
	p.Start()
	l.network.t.Cleanup(func() { p.Stop() })
	return p
}

// Start undoes Stop.
func (p *Proxy) Start() {
	listener := p.layout.Listen(p.host, p.at)
	p.listener, p.conns = listener, []net.Conn{}
	p.running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.running.Go(func() { p.relay(client) })
		}
	})
}

func (p *Proxy) relay(client net.Conn) {
	defer client.Close()
	server, err := p.layout.Dial(p.host, p.server)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	stopped := p.conns == nil
	if !stopped {
		p.conns = append(p.conns, client, server)
	}
	p.mu.Unlock()
	if stopped {
		return
	}
	p.running.Go(func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // either end may go in any way
	})
	_, _ = io.Copy(client, server)
}

// Stop closes the port and every connection, and returns how many it had relayed.
func (p *Proxy) Stop() int {
	_ = p.listener.Close() // it may be stopped already
	p.mu.Lock()
	conns := p.conns
	p.conns = nil
	p.mu.Unlock()
	for _, conn := range conns {
		_ = conn.Close() // its relay may have
	}
	p.running.Wait()
	return len(conns) / 2
}
