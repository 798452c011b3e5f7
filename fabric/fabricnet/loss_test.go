package fabricnet

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestALossIsReportedOnceAndOnlyIfBytesWereLost(t *testing.T) {
	for name, test := range map[string]struct {
		write, read, closeFirst bool
		want                    error // from closing the endpoint
	}{
		"bytes lost":                   {write: true, want: fabric.ErrPeerLost},
		"bytes lost after Close":       {write: true, closeFirst: true, want: fabric.ErrPeerLost},
		"bytes lost, and Read said so": {write: true, read: true},
		"nothing lost":                 {},
		"nothing lost after Close":     {closeFirst: true},
	} {
		for _, provider := range []string{"shm", "tcp"} {
			t.Run(name+"/"+provider, func(t *testing.T) {
				e := open(t, fabric.Config{Provider: provider})
				process, dial := echoing(t, e, provider)
				c := dial()
				peer := c.(*Conn).Peer()
				write(t, c, []byte("a"))
				expect(t, c, []byte("a"))
				require.NoError(t, peer.Flush(t.Context()))

				process.Stop()
				if test.write {
					write(t, c, []byte("lost"))
				}
				if test.closeFirst {
					require.NoError(t, c.Close())
				}
				process.Kill()
				<-peer.Done()
				if test.read {
					assertBroken(t, readError(c), fabric.ErrPeerLost)
				}
				if !test.closeFirst {
					require.NoError(t, c.Close())
				}
				assert.ErrorIs(t, e.Close(), test.want)
			})
		}
	}
}

func readError(c net.Conn) error {
	_, err := c.Read(make([]byte, 1))
	return err
}
