package fabric

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/engine"
)

// An Invitation lets endpoints meet through something that others can read, such as a
// launcher's store. Each publishes its Text, which holds a public key and no secret, and
// accepts the texts of those that it should talk to. Whoever can change the texts on their
// way can still take a part.
type Invitation struct {
	engine *engine.Endpoint
	keys   address.Invitation
	ended  atomic.Bool
}

// Invite makes an Invitation, which Accept must end. Until then, a peer that has accepted
// ours is kept waiting, and so is one with a wrong token, which looks the same.
func (e *Endpoint) Invite() *Invitation {
	e.engine.BeginInvitation()
	return &Invitation{engine: e.engine, keys: address.NewInvitation(e.engine.Addr())}
}

// Text is one word of ASCII that is safe to show.
func (i *Invitation) Text() string { return i.keys.Text() }

// Accept lets in the endpoints with these texts, and returns an address for each. One works
// only from this endpoint, and only if the other accepts our text too. Call Accept once,
// with no texts if there turn out to be none. An error ends the Invitation too.
func (i *Invitation) Accept(texts ...string) ([]Addr, error) {
	if i.ended.Swap(true) {
		return nil, &OpError{Op: "accept invitations", Err: errors.New("Accept has been called already: make a new Invitation")}
	}
	invited, addrs := make([]address.Address, len(texts)), make([]Addr, len(texts))
	for n, text := range texts {
		var err error
		invited[n], err = i.keys.Open(text)
		if err != nil {
			i.engine.EndInvitation(nil)
			return nil, &OpError{Op: "accept invitations", Err: fmt.Errorf("text %d of %d: %w", n+1, len(texts), err)}
		}
		addrs[n] = addrOf(invited[n])
	}
	i.engine.EndInvitation(invited)
	return addrs, nil
}

// SetKey changes [Config.Key] while the endpoint runs. The key that it replaces becomes
// [Config.OldKey], for as long as grace. Peers that are connected carry on.
func (e *Endpoint) SetKey(key string, grace time.Duration) error {
	key = strings.TrimSpace(key)
	if key == "" {
		return &OpError{Op: "set key", Err: errors.New("the key is empty: give a long, random secret")}
	}
	e.engine.SetKey(key, grace)
	return nil
}
