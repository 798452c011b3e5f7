package cpu

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func quotaOf(files map[string]string) float64 {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return quota(root)
}

func TestQuota(t *testing.T) {
	assert.InDelta(t, 0.5, quotaOf(map[string]string{
		"proc/self/cgroup": "0::/pod/app\n", "sys/fs/cgroup/pod/app/cpu.max": "max 100000\n", "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
	}), 0, "a parent's limit")
	assert.InDelta(t, 3, quotaOf(map[string]string{
		"proc/self/cgroup":                    "4:cpu,cpuacct:/docker/1f\n",
		"sys/fs/cgroup/cpu/cpu.cfs_quota_us":  "300000\n",
		"sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
	}), 0, "version 1, in a container")
	assert.Greater(t, quotaOf(map[string]string{
		"proc/self/cgroup": "1:cpu:/\n", "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
	}), 1e6, "no limit")
}

func FuzzQuota(f *testing.F) {
	f.Add("0::/../a\n", "1 2")
	f.Fuzz(func(t *testing.T, groups, limit string) {
		assert.Positive(t, quotaOf(map[string]string{"proc/self/cgroup": groups, "sys/fs/cgroup/cpu.max": limit}))
	})
}
