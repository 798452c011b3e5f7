package handshake

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/wire"
)

// Why Open fails.
var (
	errUnproven  = errors.New("the proof does not match")
	errMalformed = errors.New("malformed handshake")
)

type nonce [16]byte

// An Exchange is one connection's handshake, as either end sees it.
type Exchange struct {
	// To is zero when the dialler knows only a host and port, and wants to learn
	// who is there. The credential is then the shared key.
	From, To provider.ID

	hello, challenge nonce
}

// IsLookup reports whether the dialler only wants the acceptor's address.
func (x *Exchange) IsLookup() bool { return x.To == provider.ID{} }

// Hello returns the body of the dialler's first frame.
func (x *Exchange) Hello() []byte {
	rand.Read(x.hello[:])
	return x.appendHello(nil)
}

func (x *Exchange) appendHello(b []byte) []byte {
	return append(append(append(b, x.From[:]...), x.To[:]...), x.hello[:]...)
}

// ReadHello takes in what Hello returned.
func (x *Exchange) ReadHello(body []byte) bool {
	r := wire.NewReader(body)
	r.Fill(x.From[:])
	r.Fill(x.To[:])
	r.Fill(x.hello[:])
	return r.Done()
}

// Challenge returns the body of the acceptor's first frame.
func (x *Exchange) Challenge() []byte {
	rand.Read(x.challenge[:])
	return x.challenge[:]
}

// ReadChallenge takes in what Challenge returned.
func (x *Exchange) ReadChallenge(body []byte) bool {
	r := wire.NewReader(body)
	r.Fill(x.challenge[:])
	return r.Done()
}

// An Intro is what each end tells the other once it is safe to.
type Intro struct {
	Addr       address.Address
	Generation uint64 // of Addr.Rails
	MaxRails   int
	NoFloor    bool // the other end starts with credit only for announcements

	// See [Session].
	Session, Yours uint64

	// The dialler names the connection and its two ends.
	Conn          uint16
	FlowOf        uint16 // the connection that it is a flow of, or zero
	Local, Remote address.Rail
}

// Seal returns the body of a Proof or a Welcome.
func (x *Exchange) Seal(kind wire.Kind, credential []byte, in Intro) []byte {
	b := in.Addr.Append(nil)
	for _, n := range []uint64{in.Generation, uint64(in.MaxRails), in.Session, in.Yours, uint64(in.Conn) | uint64(in.FlowOf)<<32} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	var noFloor byte
	if in.NoFloor {
		noFloor = 1
	}
	b = address.AppendRails(append(b, noFloor), []address.Rail{in.Local, in.Remote})
	return x.cipher(kind, credential).Seal(nil, nil, b, nil)
}

// Open checks and reads what Seal returned.
func (x *Exchange) Open(kind wire.Kind, credential, body []byte) (Intro, error) {
	b, err := x.cipher(kind, credential).Open(nil, nil, body, nil)
	if err != nil {
		return Intro{}, errUnproven
	}
	r := wire.NewReader(b)
	in := Intro{
		Addr: address.Read(&r), Generation: r.Uint64(), MaxRails: r.Length(),
		Session: r.Uint64(), Yours: r.Uint64(),
	}
	conns := r.Uint64()
	in.Conn, in.FlowOf, in.NoFloor = uint16(conns), uint16(conns>>32), r.Byte() != 0
	ends := address.ReadRails(&r)
	if !r.Done() || len(ends) != 2 || !x.sentBy(kind, in.Addr.ID) {
		return Intro{}, errMalformed
	}
	in.Local, in.Remote = ends[0], ends[1]
	return in, nil
}

func (x *Exchange) sentBy(kind wire.Kind, id provider.ID) bool {
	if kind == wire.Proof {
		return id == x.From
	}
	return id == x.To || x.IsLookup()
}

func (x *Exchange) cipher(kind wire.Kind, credential []byte) cipher.AEAD {
	mac := hmac.New(sha256.New, credential)
	mac.Write(append(x.appendHello([]byte{wire.Version, byte(kind)}), x.challenge[:]...))
	// Neither call can fail with a 32-byte key.
	block, _ := aes.NewCipher(mac.Sum(nil))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
