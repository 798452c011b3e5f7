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
			if published, err = g.process.publish(ctx, name); err != nil {
				return nil, aboutName(name, err)
			}
		}
		pair, err := g.admitByName(ctx, published)
		return pair, aboutName(name, err)
	})
}

// Connect waits until a group accepts under the name, however long before it is
// published, and returns a group whose ranks address that one. It is a collective,
// with the rules of [Group.Accept].
func (g *Group) Connect(ctx context.Context, name string) (*Group, error) {
	g.process.naming.RLock()
	defer g.process.naming.RUnlock()
	return g.pairUp(ctx, kindConnect, name, func(ctx context.Context) (*pairing, error) {
		pair, err := g.applyByName(ctx, name)
		return pair, aboutName(name, err)
	})
}

// pairUp makes a group with whichever job rank 0 finds. All ranks must give one name.
func (g *Group) pairUp(ctx context.Context, kind collectiveKind, name string, find func(context.Context) (*pairing, error)) (*Group, error) {
	m, finish, err := g.startMission(ctx, kind)
	defer finish()
	if err == nil {
		err = m.agreeOn(name)
	}
	for err == nil {
		var joined *Group
		if joined, err = m.pairOnce(find); !errors.Is(err, errJilted) {
			return joined, err
		}
		err = nil
	}
	return nil, err
}

func (m *mission) agreeOn(name string) error {
	hash := uint64(worldID.derive(name))
	bits := []uint64{hash, ^hash}
	if err := Allreduce(m.firm, m.group, Or, bits, bits); err != nil {
		return m.rename(err)
	}
	if bits[0]&bits[1] != 0 {
		return m.rename(errNamesDiffer)
	}
	return nil
}

func (m *mission) pairOnce(find func(context.Context) (*pairing, error)) (*Group, error) {
	var pair *pairing
	defer func() { pair.close() }()
	text, err := m.errand(func(ctx context.Context) (_ []byte, err error) {
		if err = m.group.checkSide(); err != nil {
			return nil, err
		}
		if pair, err = find(ctx); err != nil {
			return nil, err
		}
		return pair.theirs, nil
	})
	if err != nil {
		return nil, err
	}
	theirs, err := readIntroduction(text)
	if err != nil {
		return nil, m.rename(err)
	}
	joined := m.group.joinWith(theirs, m.kind != kindConnect)
	if err = m.group.barrier(m.firm, m.kind); err == nil {
		_, err = m.errand(func(ctx context.Context) ([]byte, error) { return nil, pair.confirm(ctx) })
	}
	return joined.keepIf(err)
}

// joinWith makes a group with two sides, in which the server's comes first.
func (g *Group) joinWith(theirs introduction, serving bool) *Group {
	server, client := g.members.tokens(g.own), theirs.Tokens
	if !serving {
		server, client = client, server
	}
	own, far := span{0, len(server)}, span{len(server), len(client)}
	if !serving {
		own, far = far, own
	}
	return g.process.initGroup(&Group{id: theirs.Group, own: own, far: far}, newRoster(slices.Concat(server, client)), own.first+g.Rank())
}
