package fabrictest

import (
	"context"

	"github.com/weft-fabric/weft/fabric"
)

// A space is a fabric.Space in either process.
type space struct {
	owner handle[*resident]
	name  string
}

// A match is a fabric.Match in either process.
type match struct {
	From        peer
	Tag, Ignore fabric.Tag
}

// An envelope is the arguments of a send or a receive.
type envelope struct {
	Space       string
	Peer        id[*fabric.Peer]
	Tag, Ignore fabric.Tag
	Buf         content
}

func (s space) envelope(m match, buf []byte) envelope {
	return envelope{s.name, m.From.card.ID, m.Tag, m.Ignore, buf}
}

func (e envelope) match(t *trial) fabric.Match {
	return fabric.Match{From: e.Peer.in(t), Tag: e.Tag, Ignore: e.Ignore}
}

func (s space) Send(ctx context.Context, to peer, tag fabric.Tag, data []byte) error {
	return sendMessage.on(s.owner.within(ctx), s.envelope(match{From: to, Tag: tag}, data)).err
}

func (s space) PostSend(to peer, tag fabric.Tag, data []byte) request {
	return request{s.owner, postSend.on(s.owner, s.envelope(match{From: to, Tag: tag}, data)), nil}
}

func (s space) PostSendSync(to peer, tag fabric.Tag, data []byte) request {
	return request{s.owner, postSendSync.on(s.owner, s.envelope(match{From: to, Tag: tag}, data)), nil}
}

func (s space) Recv(ctx context.Context, m match, buf []byte) (status, error) {
	return recvMessage.on(s.owner.within(ctx), s.envelope(m, buf)).deliver(s.owner, buf)
}

func (s space) PostRecv(m match, buf []byte) request {
	return request{s.owner, postRecv.on(s.owner, s.envelope(m, buf)), buf}
}

func (s space) Peek(m match) (status, bool) {
	seen := peekMessage.on(s.owner, s.envelope(m, nil))
	return seen.Status.of(s.owner), seen.OK
}

func (s space) Claim(ctx context.Context, m match) (message, error) {
	seen, err := claimMessage.on(s.owner.within(ctx), s.envelope(m, nil)).split()
	return message{seen.Status.of(s.owner), s.owner, seen.Message}, err
}

// A sighting is a message that Peek or Claim has found.
type sighting struct {
	OK      bool
	Status  statusCard
	Message id[*fabric.Message]
}

func posting(name string, post func(fabric.Space, *fabric.Peer, fabric.Tag, []byte) fabric.Request) procedure[*resident, envelope, id[*posted]] {
	return define(name, func(c call, r *resident, e envelope) id[*posted] {
		return keep(c.trial, &posted{Request: post(r.Space(e.Space), e.Peer.in(c.trial), e.Tag, e.Buf), owner: r, from: e.Buf})
	})
}

var (
	postSend     = posting("send.post", fabric.Space.PostSend)
	postSendSync = posting("send.sync", fabric.Space.PostSendSync)
	sendMessage  = define("send", func(c call, r *resident, e envelope) outcome {
		defer c.reuse(e.Buf)
		return outcome{r.Space(e.Space).Send(c.ctx, e.Peer.in(c.trial), e.Tag, e.Buf)}
	})
	postRecv = define("recv.post", func(c call, r *resident, e envelope) id[*posted] {
		return keep(c.trial, &posted{Request: r.Space(e.Space).PostRecv(e.match(c.trial), e.Buf), owner: r, into: e.Buf})
	})
	recvMessage = define("recv", func(c call, r *resident, e envelope) completion {
		status, err := r.Space(e.Space).Recv(c.ctx, e.match(c.trial), e.Buf)
		return r.complete(c, status, err, e.Buf)
	})
	peekMessage = define("peek", func(c call, r *resident, e envelope) sighting {
		status, ok := r.Space(e.Space).Peek(e.match(c.trial))
		return sighting{OK: ok, Status: r.describe(c.trial, status)}
	})
	claimMessage = define("claim", func(c call, r *resident, e envelope) answer[sighting] {
		m, err := r.Space(e.Space).Claim(c.ctx, e.match(c.trial))
		if err != nil {
			return answerOf(sighting{}, err)
		}
		return answerOf(sighting{true, r.describe(c.trial, m.Status), keep(c.trial, m)}, nil)
	})
)

// A message is a fabric.Message in either process.
type message struct {
	status
	owner handle[*resident]
	id    id[*fabric.Message]
}

func (m message) Recv(ctx context.Context, buf []byte) (status, error) {
	return recvClaimed.on(m.owner.within(ctx), claimedInto{m.id, buf}).deliver(m.owner, buf)
}

func (m message) Discard() { discardClaimed.on(m.id.at(m.owner.place), none{}) }

type claimedInto struct {
	Message id[*fabric.Message]
	Buf     content
}

var (
	recvClaimed = define("claim.recv", func(c call, r *resident, m claimedInto) completion {
		status, err := m.Message.in(c.trial).Recv(c.ctx, m.Buf)
		return r.complete(c, status, err, m.Buf)
	})
	discardClaimed = defineAction("claim.discard", func(_ call, m *fabric.Message, _ none) { m.Discard() })
)
