package job

import (
	"context"
	"encoding/hex"
	"io/fs"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

// A port's token of format 1. It never changes.
const (
	sampleAddress = "weft1:dGhlIGVuZHBvaW50LCBpZHRoZSBub2RlJ3MgaWRlbnRhIHNhbXBsZSBzZWNyZXQhAFTJiP0"
	samplePort    = "weftport1:0123456789abcdef:397c:" + sampleAddress
)

func TestSamplePort(t *testing.T) {
	id, addr, err := parsePort(samplePort)
	require.NoError(t, err)
	assert.Equal(t, groupID(0x0123456789abcdef), id)
	assert.Equal(t, sampleAddress, addr.Token())

	port := startJob(t, 1)[0].OpenPort()
	port.Close()
	port.id = id
	assert.Equal(t, samplePort[:len(samplePort)-len(sampleAddress)]+port.process.ep.Addr().Token(), port.Token())
}

// Jobs that were built apart connect, so what their ranks exchange never changes either.
func TestSampleSideInfo(t *testing.T) {
	const sample = `{"Version":1,"Group":81985529216486895,"Tokens":["` + sampleAddress + `"]}`
	in, err := decodeSideInfo([]byte(sample))
	require.NoError(t, err)
	assert.Equal(t, sideInfo{1, 0x0123456789abcdef, []string{sampleAddress}}, in)
	side := startJob(t, 1)[0].process.newGroup(1, newAddressTable(in.Tokens), 0)
	assert.Equal(t, sample, string(side.encodeSideInfo(in.Group)))
}

func TestSampleNotice(t *testing.T) {
	n := notice{Kind: noticeLeft, Cause: causeClosed, Member: 3, About: 0x0123456789abcdef, Number: 7}
	assert.Equal(t, "0202"+"03000000"+"efcdab8967452301"+"0700000000000000", hex.EncodeToString(n.encode()))
	assert.Equal(t, []noticeKind{1, 2, 3, 4, 5, 6, 8}, []noticeKind{noticeAbort, noticeLeft, noticeQuery, noticeNotOpen, noticeContact, noticeAbandoned, noticeShrink})
	assert.Equal(t, cause(19), causeOf(ErrRevoked))
	for i, err := range []error{
		ErrPortClosed, ErrNameInUse, ErrMismatch, context.Canceled, context.DeadlineExceeded, fabric.ErrPeerLost,
		fabric.ErrAuth, fabric.ErrNoProvider, fs.ErrNotExist, fs.ErrPermission, exec.ErrNotFound, errPairingAborted, fabric.ErrLimit,
	} {
		assert.Equal(t, cause(4+i), causeOf(err), err)
	}
}

func TestSampleSignature(t *testing.T) {
	assert.Equal(t, "reduce of [5]float64 with root 3", signature(0x4700_0018_0000_0005).String())
	assert.Equal(t, "reduce-scatter of [5]bfloat16 a rank", signature(0xdf00_0000_0000_0005).String())
	assert.Equal(t, "gatherv with root 3", signature(0xe080_0018_0000_0000).String())
	assert.Equal(t, "merge", signature(0x9000_0000_0000_0000).String())
}

func TestSampleSpaces(t *testing.T) {
	p := startJob(t, 2)[0].process
	assert.Equal(t, p.ep.Space("weft/job/1/52d00d9288e9dcfb/door").Expendable(), p.acceptQueue("ocean"))
	assert.Equal(t, p.ep.Space("weft/job/1/notices").Expendable(), p.notices.space)
	assert.Equal(t, p.ep.Space("weft/job/1/0/messages"), p.world.messages)
	assert.Equal(t, p.ep.Space("weft/job/1/0/collectives"), p.world.coll.space)
	assert.Equal(t, p.ep.Space("weft/job/1/0/subgroups"), p.world.subgroups.space)
	assert.Equal(t, groupID(0xd5ec32b520bead04), groupID(7).derive("merge", 1))
}
