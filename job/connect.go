package job

import (
	"context"
	"errors"
	"slices"
)

// Accept publishes a name, waits for one group to [Group.Connect] to it, and returns a
// group whose ranks address that one. The name is withdrawn when Accept returns.
// Clients that were not taken keep their places in the queue for the next Accept.
//
// It is a collective, and all ranks give the same name, which is any text of 1 to
// 4,096 bytes. A name that a live job has published gives [ErrNameInUse], and so does
// one that another job takes because its file was deleted. If ctx ends on any rank,
// or rank 0 meets an error, all ranks return it and g stays whole.
func (g *Group) Accept(ctx context.Context, name string) (*Group, error) {
	g.process.naming.RLock()
	defer g.process.naming.RUnlock()
	var published *publication
	defer func() { published.withdraw() }()
	return g.pairUp(ctx, kindAccept, name, func(ctx context.Context) (_ *pairing, err error) {
		if published == nil {
			published, err = g.process.publish(ctx, name)
			if err != nil {
				return nil, nameError(name, err)
			}
		}
		pair, err := g.acceptByName(ctx, published)
		return pair, nameError(name, err)
	})
}

// Connect waits until a group accepts under the name, however long before it is
// published, and returns a group whose ranks address that one. It is a collective,
// with the rules of [Group.Accept].
func (g *Group) Connect(ctx context.Context, name string) (*Group, error) {
	g.process.naming.RLock()
	defer g.process.naming.RUnlock()
	return g.pairUp(ctx, kindConnect, name, func(ctx context.Context) (*pairing, error) {
		pair, err := g.connectByName(ctx, name)
		return pair, nameError(name, err)
	})
}

// pairUp makes a group with whichever job rank 0 finds. All ranks must give one name.
func (g *Group) pairUp(ctx context.Context, kind collectiveKind, name string, find func(context.Context) (*pairing, error)) (*Group, error) {
	m, finish, err := g.startLeaderCall(ctx, kind)
	defer finish()
	if err == nil {
		err = m.checkSameName(name)
	}
	for err == nil {
		var joined *Group
		joined, err = m.pairOnce(find)
		if !errors.Is(err, errPairingAborted) {
			return joined, err
		}
		err = nil
	}
	return nil, err
}

func (m *leaderCall) checkSameName(name string) error {
	hash := uint64(worldID.derive(name))
	bits := []uint64{hash, ^hash}
	if err := Allreduce(m.graceCtx, m.group, Or, bits, bits); err != nil {
		return m.opError(err)
	}
	if bits[0]&bits[1] != 0 {
		return m.opError(errNamesDiffer)
	}
	return nil
}

func (m *leaderCall) pairOnce(find func(context.Context) (*pairing, error)) (*Group, error) {
	var pair *pairing
	defer func() { pair.close() }()
	text, err := m.runOnLeader(func(ctx context.Context) (_ []byte, err error) {
		err = m.group.checkSide()
		if err != nil {
			return nil, err
		}
		pair, err = find(ctx)
		if err != nil {
			return nil, err
		}
		return pair.theirs, nil
	})
	if err != nil {
		return nil, err
	}
	theirs, err := decodeSideInfo(text)
	if err != nil {
		return nil, m.opError(err)
	}
	joined := m.group.joinWith(theirs, m.kind != kindConnect)
	err = m.group.barrier(m.graceCtx, m.kind)
	if err == nil {
		_, err = m.runOnLeader(func(ctx context.Context) ([]byte, error) { return nil, pair.confirm(ctx) })
	}
	return joined.closeOnError(err)
}

// joinWith makes a group with two sides, in which the server's comes first.
func (g *Group) joinWith(theirs sideInfo, serving bool) *Group {
	server, client := g.members.tokens(g.own), theirs.Tokens
	if !serving {
		server, client = client, server
	}
	own, far := span{0, len(server)}, span{len(server), len(client)}
	if !serving {
		own, far = far, own
	}
	return g.process.initGroup(&Group{id: theirs.Group, own: own, far: far}, newAddressTable(slices.Concat(server, client)), own.first+g.Rank())
}
