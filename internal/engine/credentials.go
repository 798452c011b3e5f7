package engine

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/schedule"
)

// credentials are what diallers may prove, beside the endpoint's own secret.
type credentials struct {
	key, oldKey string
	oldUntil    time.Duration

	invited     map[provider.ID][]address.Secret // each is good for that endpoint alone
	invitations int                              // that have yet to say whom they admit
}

func (k *credentials) invites(id provider.ID, secret address.Secret) bool {
	return slices.Contains(k.invited[id], secret)
}

// keys lists the shared keys, the current one first.
func (e *Endpoint) keys() (list [][]byte) {
	k := &e.credentials
	if k.key != "" {
		list = append(list, []byte(k.key))
	}
	if k.oldKey != "" && e.loop.Now < k.oldUntil {
		list = append(list, []byte(k.oldKey))
	}
	return list
}

// SetKey changes the shared key. The one that it replaces is good for a while longer.
func (e *Endpoint) SetKey(key string, grace time.Duration) {
	e.lock()
	defer e.unlock()
	k := &e.credentials
	if key != k.key {
		k.oldKey, k.key, k.oldUntil = k.key, key, schedule.Never
	}
	// Setting the same key again must not bring back the one before it.
	k.oldUntil = min(k.oldUntil, e.loop.Now+min(grace, 100*365*24*time.Hour))
}

// Credentials implements handshake.Conn.
func (c *conn) Credentials(dialler provider.ID, lookup bool) (list [][]byte, more bool) {
	e := c.e
	if lookup {
		return e.keys(), false
	}
	list = append(list, e.host.Addr.Secret[:])
	for _, secret := range e.credentials.invited[dialler] {
		list = append(list, secret[:])
	}
	return list, e.credentials.invitations > 0
}

// BeginInvitation holds back the diallers that would be refused, until EndInvitation.
func (e *Endpoint) BeginInvitation() {
	e.lock()
	defer e.unlock()
	e.credentials.invitations++
	e.host.InJob = true
}

// EndInvitation lets each of these endpoints connect with the secret in its address.
func (e *Endpoint) EndInvitation(invited []address.Address) {
	e.lock()
	defer e.unlock()
	k := &e.credentials
	k.invitations--
	if k.invited == nil {
		k.invited = make(map[provider.ID][]address.Secret)
	}
	for _, addr := range invited {
		k.invited[addr.ID] = append(k.invited[addr.ID], addr.Secret)
	}
	for _, c := range slices.Clone(e.unproven.list) {
		if c.handshake.Awaits != handshake.Held {
			continue
		}
		if err := c.handshake.Resume(c.conn, e.loop.Now); err != nil {
			c.Down(err)
		}
	}
}
