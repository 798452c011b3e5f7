package rdma

import (
	"os"
	"strconv"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSysfsGivesPartitionsAndTheConfiguredClass(t *testing.T) {
	root := t.TempDir()
	t.Setenv("SYSFS_PATH", root)
	require.NoError(t, os.CopyFS(root, fstest.MapFS{
		"class/infiniband/hca/ports/1/pkeys/0":               {Data: []byte("0x7fff\n")},
		"class/infiniband/hca/tc/1/traffic_class":            {Data: []byte("Global tclass=106\nsrc_ip=192.0.2.1,tclass=8\n")},
		"kernel/config/rdma_cm/hca/ports/1/default_roce_tos": {Data: []byte("32\n")},
		"kernel/config/rdma_cm/hca/ports/2/default_roce_tos": {Data: []byte("96\n")},
	}))
	d := sysfsDevice("hca")
	key, ok := d.PartitionKey(1, 0)
	assert.True(t, ok && key == 0x7fff)
	_, ok = d.PartitionKey(1, 1)
	assert.False(t, ok)
	assert.Equal(t, []uint8{106, 96, 0}, []uint8{d.TrafficClass(1), d.TrafficClass(2), d.TrafficClass(3)})
}

func FuzzGlobalClass(f *testing.F) {
	f.Add("Global tclass=106\n")
	f.Fuzz(func(t *testing.T, text string) {
		if class, ok := parseGlobalClass(text); ok {
			require.Contains(t, text, strconv.Itoa(int(class)))
		}
	})
}
