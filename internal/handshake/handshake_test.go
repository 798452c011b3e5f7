package handshake

import (
	"bytes"
	"encoding/hex"
	"slices"
	"testing"

	"github.com/flynn/noise"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/errs"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
	"github.com/weft-fabric/weft/internal/wire"
)

var credential = []byte("the acceptor's secret")

// An end is one side of an exchange. Its frames are each a head and a body.
type end struct {
	*Handshake
	ours, theirs    Intro
	credentials     [][]byte
	more            bool
	out             [][]byte
	sends, receives [32]byte
	refused         []Refusal
	complete        bool
	err             error
}

func (e *end) SealSends(secret [32]byte)                      { e.sends = secret }
func (e *end) SealReceives(secret [32]byte)                   { e.receives = secret }
func (e *end) Credentials(provider.ID, bool) ([][]byte, bool) { return e.credentials, e.more }
func (e *end) Refused(reason Refusal, _ uint64)               { e.refused = append(e.refused, reason) }
func (e *end) Introduce() (Intro, error)                      { return e.ours, nil }
func (e *end) Welcomed(theirs Intro) error                    { e.theirs = theirs; return nil }
func (e *end) Admit(theirs Intro, _ bool) (Intro, Refusal) {
	e.theirs = theirs
	return e.ours, Admitted
}

func (e *end) Post(h wire.Header, body []byte) {
	var head provider.Head
	h.Encode(&head)
	e.out = append(e.out, slices.Concat(head[:], body))
}

func (e *end) take(frame []byte) {
	if e.err == nil && !e.complete {
		var h wire.Header
		h.Decode((*provider.Head)(frame))
		e.complete, e.err = e.OnFrame(e, &h, frame[provider.HeadSize:], 0)
	}
}

func termsOf(node byte, policy Policy) Terms {
	return Terms{Node: provider.ID{node}, Policy: policy, CanSeal: true}
}

func newPair(dialling, accepting Terms) (dialler, acceptor *end) {
	ours, theirs := address.Secret([]byte("dialler's secret")), address.Secret{2}
	from, to := ours.ID(), theirs.ID()
	dialler = &end{Handshake: Dial(from, to, credential, dialling), ours: Intro{
		Addr:       address.Address{ID: from, Secret: ours},
		Generation: 2, MaxRails: 3, Session: 4, Yours: 5, Conn: 6, FlowOf: 7,
	}}
	acceptor = &end{Handshake: Accept(to, accepting), credentials: [][]byte{[]byte("another"), credential}, ours: Intro{
		Addr: address.Address{ID: to, Secret: theirs}, NoFloor: true, Session: 5,
	}}
	dialler.Begin(dialler, 0)
	return dialler, acceptor
}

func sealedPair() (dialler, acceptor *end) { return newPair(termsOf(1, On), termsOf(2, On)) }

// converse passes frames until there are no more, each through change, and returns them.
func converse(from, to *end, change func(step int, frame []byte) []byte) (frames [][]byte) {
	for ; len(from.out) > 0; from, to = to, from {
		frame := from.out[0]
		from.out, frames = from.out[1:], append(frames, frame)
		if change != nil {
			frame = change(len(frames)-1, bytes.Clone(frame))
		}
		to.take(frame)
	}
	return frames
}

func TestBothEndsLearnEachOtherAndShareFreshKeys(t *testing.T) {
	var secrets [][32]byte
	for range 2 {
		dialler, acceptor := sealedPair()
		all := slices.Concat(converse(dialler, acceptor, nil)...)
		require.True(t, dialler.complete && acceptor.complete)
		assert.Equal(t, dialler.ours, acceptor.theirs)
		assert.Equal(t, acceptor.ours, dialler.theirs)
		assert.Equal(t, [2][32]byte{dialler.sends, dialler.receives}, [2][32]byte{acceptor.receives, acceptor.sends})
		for _, secret := range [][32]byte{dialler.sends, dialler.receives} {
			assert.NotContains(t, append(secrets, [32]byte{}), secret)
			secrets = append(secrets, secret)
		}
		assert.False(t, bytes.Contains(all, credential) || bytes.Contains(all, dialler.ours.Addr.Secret[:]))
	}
}

func TestAnIDIsNotTakenWithoutItsSecret(t *testing.T) {
	dialler, acceptor := sealedPair()
	dialler.ours.Addr.Secret[0]++
	converse(dialler, acceptor, nil)
	assert.ErrorIs(t, acceptor.err, errNotWeft)
	assert.Zero(t, acceptor.theirs, "the dialler was admitted")

	dialler, acceptor = sealedPair()
	acceptor.ours.Addr.Secret[0]++
	converse(dialler, acceptor, nil)
	assert.ErrorIs(t, dialler.err, errNotWeft)
	assert.Zero(t, dialler.theirs, "the acceptor was welcomed")
}

func TestInMemoryTheCredentialIsStillProvenAfresh(t *testing.T) {
	call := func(diallerInMemory bool, key []byte) (dialler, acceptor *end, frames [][]byte) {
		dialler, acceptor = sealedPair()
		dialler.Handshake, dialler.out = Dial(dialler.from, dialler.to, key, Terms{}), nil
		dialler.InMemory, acceptor.InMemory = diallerInMemory, true
		dialler.Begin(dialler, 0)
		return dialler, acceptor, converse(dialler, acceptor, nil)
	}
	dialler, acceptor, recording := call(true, credential)
	require.True(t, dialler.complete && acceptor.complete)
	dialler, _, _ = call(true, []byte("wrong"))
	assert.ErrorIs(t, dialler.err, errs.ErrAuth)
	dialler, _, _ = call(false, credential)
	assert.ErrorIs(t, dialler.err, errs.ErrAuth, "the two kinds of handshake mixed")

	_, acceptor = sealedPair()
	acceptor.InMemory = true
	acceptor.take(recording[0])
	acceptor.take(recording[2])
	assert.ErrorIs(t, acceptor.err, errAltered, "a replay")
}

func TestWhoSeals(t *testing.T) {
	unable := Terms{Node: provider.ID{2}}
	for name, c := range map[string]struct {
		a, b            Terms
		scope           provider.Scope
		sealed, allowed bool
	}{
		"by default":                 {termsOf(1, On), termsOf(2, On), provider.Network, true, true},
		"one off":                    {termsOf(1, Off), termsOf(2, On), provider.Network, true, true},
		"off and require":            {termsOf(1, Off), termsOf(2, Require), provider.Network, true, true},
		"both off":                   {termsOf(1, Off), termsOf(2, Off), provider.Network, false, true},
		"loopback":                   {termsOf(1, Require), termsOf(1, On), provider.Loopback, false, true},
		"loopback to another node":   {termsOf(1, On), termsOf(2, On), provider.Loopback, true, true},
		"a provider that cannot":     {termsOf(1, On), unable, provider.Network, false, true},
		"required, where it can not": {termsOf(1, Require), unable, provider.Network, false, false},
	} {
		for _, terms := range [][2]Terms{{c.a, c.b}, {c.b, c.a}} {
			dialler, acceptor := newPair(terms[0], terms[1])
			dialler.ours.Local.Scope = c.scope
			converse(dialler, acceptor, nil)
			assert.Equal(t, [2]bool{c.sealed, c.sealed}, [2]bool{dialler.Sealed, acceptor.Sealed}, name)
			assert.Equal(t, [2]bool{c.allowed, c.allowed}, [2]bool{dialler.complete, acceptor.complete}, name)
			if !c.allowed {
				assert.ErrorContains(t, dialler.err, "WEFT_ENCRYPT=require")
				assert.Equal(t, []Refusal{Unsealable}, acceptor.refused)
			}
		}
	}
}

// Fields of a head that the handshake does not use may change, to no effect.
func TestNoAlteredBitChangesTheOutcomeOrEndsTheCallForGood(t *testing.T) {
	dialler, acceptor := sealedPair()
	for step, frame := range converse(dialler, acceptor, nil)[:4] {
		for i := range frame {
			dialler, acceptor = sealedPair()
			converse(dialler, acceptor, func(now int, frame []byte) []byte {
				if now == step {
					frame[i] ^= 1 << (i % 8)
				}
				return frame
			})
			if dialler.complete {
				require.Less(t, i, provider.HeadSize)
				require.True(t, dialler.Sealed && acceptor.Sealed)
				require.Equal(t, acceptor.ours, dialler.theirs)
				continue
			}
			require.False(t, acceptor.complete)
			require.True(t, dialler.err != nil || acceptor.err != nil, "step %d, byte %d: nobody hangs up", step, i)
			for _, final := range []error{errs.ErrAuth, errs.ErrVersion, errs.ErrSessionEnded, provider.ErrGone} {
				require.NotErrorIs(t, dialler.err, final, "step %d, byte %d", step, i)
			}
		}
	}
}

func TestNoFrameServesTwice(t *testing.T) {
	dialler, acceptor := sealedPair()
	recorded := converse(dialler, acceptor, nil)
	_, acceptor = sealedPair()
	for _, frame := range [][]byte{recorded[0], recorded[2]} {
		acceptor.take(frame)
	}
	assert.ErrorIs(t, acceptor.err, provider.ErrAltered, "a replay")

	dialler, acceptor = sealedPair()
	var proof []byte
	converse(dialler, acceptor, func(step int, frame []byte) []byte {
		if step == 3 {
			return append(frame[:provider.HeadSize], proof[provider.HeadSize:]...)
		}
		proof = frame
		return frame
	})
	assert.ErrorIs(t, dialler.err, provider.ErrAltered, "a reflection")
}

func TestAnUnknownCredentialIsRefusedOnceNoMoreCanCome(t *testing.T) {
	for _, known := range []bool{false, true} {
		dialler, acceptor := sealedPair()
		all := acceptor.credentials
		acceptor.credentials, acceptor.more = all[:1], true
		converse(dialler, acceptor, nil)
		require.Equal(t, Held, acceptor.Awaits)
		acceptor.more = false
		if known {
			acceptor.credentials = all
		}
		require.NoError(t, acceptor.Resume(acceptor, 0))
		converse(acceptor, dialler, nil)
		assert.Equal(t, known, dialler.complete)
		if !known {
			assert.ErrorIs(t, dialler.err, errs.ErrAuth)
		}
	}
}

// These two heads never change, so that any two versions can name each other.
func TestEarlierVersionsAreRefusedByName(t *testing.T) {
	frame := func(text string) []byte {
		b, err := hex.DecodeString(text)
		require.NoError(t, err)
		return b
	}
	for _, version := range []string{"1", "2"} {
		dialler, acceptor := sealedPair()
		assert.Equal(t, frame("01000000000000000000000077656674776972650300000000000000"), dialler.out[0][:provider.HeadSize])
		dialler.take(frame("02000000000000000000000001000000000000000" + version + "00000000000000"))
		assert.ErrorContains(t, dialler.err, "it speaks wire version "+version+" and this endpoint 3")

		acceptor.take(append(frame("01000000000000000000000077656674776972650"+version+"00000000000000"), make([]byte, 48)...))
		assert.Equal(t, [][]byte{frame("02000000000000000000000001000000000000000300000000000000")}, acceptor.out)
	}
}

func TestX25519AgreesWithTheLibrarys(t *testing.T) {
	var ours x25519
	a, err := ours.GenerateKeypair(nil)
	require.NoError(t, err)
	b, err := noise.DH25519.GenerateKeypair(nil)
	require.NoError(t, err)
	got, err := ours.DH(a.Private, b.Public)
	require.NoError(t, err)
	want, err := noise.DH25519.DH(b.Private, a.Public)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

// FuzzFrames puts any frame in place of one of an exchange.
func FuzzFrames(f *testing.F) {
	dialler, acceptor := sealedPair()
	for step, frame := range converse(dialler, acceptor, nil) {
		f.Add(uint8(step), frame)
	}
	f.Fuzz(func(t *testing.T, at uint8, forged []byte) {
		dialler, acceptor := sealedPair()
		converse(dialler, acceptor, func(step int, frame []byte) []byte {
			if step == int(at%4) {
				return append(forged, make([]byte, max(0, provider.HeadSize-len(forged)))...)
			}
			return frame
		})
		require.False(t, dialler.complete || acceptor.complete)
	})
}

// FuzzIntro reads what a peer that knows the credential could send.
func FuzzIntro(f *testing.F) {
	rail := address.Rail{Provider: "tcp", Rail: provider.Rail{Device: "eth0", Addr: "abc"}}
	f.Add(Intro{Addr: address.Address{Rails: []address.Rail{rail}}, Session: 1, Conn: 2, Local: rail, Remote: rail}.append(termsOf(1, On).append(nil)))
	f.Fuzz(func(t *testing.T, plain []byte) {
		fuzztest.LimitAllocation(t, 16*len(plain))
		r := wire.NewReader(plain)
		if terms, in := readTerms(&r), readIntro(&r); r.Done() {
			r = wire.NewReader(in.append(terms.append(nil)))
			require.Equal(t, terms, readTerms(&r))
			require.Equal(t, in, readIntro(&r))
		}
	})
}
