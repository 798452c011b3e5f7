//go:build rdma && rdmavm

package verbs_test

import "github.com/weft-fabric/weft/fabric/fabrictest"

func init() { suiteOptions = append(suiteOptions, fabrictest.SlowMedium()) }
