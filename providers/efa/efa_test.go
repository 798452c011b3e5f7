package efa

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
	"github.com/weft-fabric/weft/internal/rdma/common"
)

func TestChoose(t *testing.T) {
	all := []string{"rdmap1s0", "rdmap1s01", "rdmap2s0"}
	for name, c := range map[string]struct {
		interfaces, rails, want []string
		problem, warning        string
	}{
		"everything":      {want: all},
		"all":             {interfaces: []string{"ALL"}, want: all},
		"exact name":      {interfaces: []string{"rdmap1s0"}, want: all[:1]},
		"domain":          {interfaces: []string{"rdmap2s0-rdm"}, want: all[2:]},
		"one is missing":  {interfaces: []string{"rdmap9s0", "rdmap2s0"}, want: all[2:], warning: "rdmap9s0"},
		"rails":           {rails: []string{"eth0", "rdmap1s01"}, want: all[1:2]},
		"no prefix":       {interfaces: []string{"rdmap"}, problem: "check FI_EFA_IFACE", warning: "rdmap"},
		"rails elsewhere": {rails: []string{"eth0"}, problem: "WEFT_RAILS"},
	} {
		t.Run(name, func(t *testing.T) {
			var log strings.Builder
			got, err := Provider{c.interfaces}.choose(all, provider.Options{Rails: c.rails, Log: slog.New(slog.NewTextHandler(&log, nil))})
			assert.Equal(t, c.want, got)
			assert.Equal(t, c.problem != "", err != nil)
			if err != nil {
				assert.ErrorContains(t, err, c.problem)
			}
			assert.Equal(t, c.warning != "", log.Len() > 0)
			assert.Contains(t, log.String(), c.warning)
		})
	}
}

func TestEveryFaultIsExplainedAndOnlyOneMeansGone(t *testing.T) {
	for vendor := range uint32(300) {
		f := faultOf(&rdma.Completion{Status: 21, Vendor: vendor})
		require.NotEqual(t, noFault, f)
		assert.Equal(t, vendor == 9, errors.Is(f, provider.ErrGone), "%v", f)
		_, known := faultAdvice[f]
		assert.Equal(t, vendor >= 1 && vendor <= 15 || vendor == 18, known, "%v", f)
	}
}

func FuzzHeader(f *testing.F) {
	whole := make([]byte, headerSize)
	(&header{kind: reply, direct: rdma.CanRead, session: 1, to: 2, from: address{Nonce: 3, GID: gid{4}, QP: 5}}).put(whole)
	f.Add(whole)
	f.Add(whole[:headerSize-1])
	f.Fuzz(func(t *testing.T, packet []byte) {
		if h := new(header); h.read(packet) {
			again := make([]byte, headerSize)
			h.put(again)
			require.Equal(t, packet[:headerSize], again)
		}
	})
}

func FuzzAddress(f *testing.F) {
	f.Add(common.Encode(version, address{Nonce: 1, GID: gid{2}, QP: 3}))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if a, err := common.Decode[address](version, encoded); err == nil {
			require.Equal(t, encoded, common.Encode(version, a))
		}
	})
}
