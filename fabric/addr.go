package fabric

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"
	"unique"

	"github.com/weft-fabric/weft/internal/address"
)

// An Addr says how to reach an endpoint. One from [Endpoint.Addr] holds a secret
// and is the right to connect; only Token reveals it. Addrs are comparable, but
// an endpoint's Addr changes when its rails do.
type Addr struct {
	// A handle prints as a pointer, even from inside a user's struct.
	token unique.Handle[string]
}

// ParseAddr reads what [Addr.Token] wrote, or a host:port at which an endpoint
// listens. It ignores surrounding spaces and quotes.
func ParseAddr(text string) (Addr, error) {
	target, err := address.Parse(text)
	if err != nil {
		return Addr{}, &OpError{Op: "parse address", Err: err}
	}
	return Addr{unique.Make(target.Token())}, nil
}

func addrOf(addr address.Address) Addr { return Addr{unique.Make(addr.Token())} }

// Token returns the whole address as one word of ASCII, secret included. Pass it
// as you would a password.
func (a Addr) Token() string {
	if a == (Addr{}) {
		return ""
	}
	return a.token.Value()
}

// Via returns the address with more ways to reach its endpoint over tcp, such as a port that
// this host forwards to it. They are written as in [Config.Advertise], and a token keeps them.
func (a Addr) Via(addresses ...string) (Addr, error) {
	target, err := a.target()
	if err != nil {
		return Addr{}, err
	}
	more, err := resolveVia(addresses)
	if err == nil && target.Host != "" {
		err = errors.New("it is a host:port already: connect to the other address in its place")
	}
	if err != nil {
		return Addr{}, &OpError{Op: "add addresses", Peer: a.String(), Err: err}
	}
	target.Address.Rails, _ = address.Fit(address.Via(target.Address.Rails, more))
	return addrOf(target.Address), nil
}

func resolveVia(addresses []string) ([]netip.AddrPort, error) {
	const timeout = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return address.ResolveVia(ctx, addresses)
}

// String returns a short name that is safe to show.
func (a Addr) String() string {
	target, err := a.target()
	if err != nil {
		return "no address"
	}
	return target.String()
}

// GoString keeps the secret out of %#v.
func (a Addr) GoString() string { return fmt.Sprintf("fabric.Addr(%q)", a.String()) }

// LogValue keeps the secret out of logs.
func (a Addr) LogValue() slog.Value { return slog.StringValue(a.String()) }

// MarshalText fails, so that no encoder writes out the secret unasked, or drops the address in silence.
func (a Addr) MarshalText() ([]byte, error) {
	return nil, &OpError{Op: "marshal address", Err: errors.New("an Addr holds a secret: use a SecretAddr to write it out, or Addr.String to show it")}
}

// A SecretAddr is an Addr that marshals as its token, secret included, as in JSON. It prints as
// an Addr does, but a JSON log shows the secret of one that is inside another value.
type SecretAddr struct{ Addr }

// MarshalText returns [Addr.Token].
func (a SecretAddr) MarshalText() ([]byte, error) { return []byte(a.Token()), nil }

// UnmarshalText is [ParseAddr], except that empty text gives the zero Addr.
func (a *SecretAddr) UnmarshalText(text []byte) (err error) {
	a.Addr = Addr{}
	if len(text) > 0 {
		a.Addr, err = ParseAddr(string(text))
	}
	return err
}

func (a Addr) target() (address.Target, error) {
	if a == (Addr{}) {
		return address.Target{}, &OpError{Op: "connect", Err: errors.New("the Addr is zero: get one from ParseAddr or Endpoint.Addr")}
	}
	return address.Parse(a.Token())
}
