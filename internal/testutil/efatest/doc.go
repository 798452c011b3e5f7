// Package efatest stands in for AWS EFA in tests. It builds a strict imitation of
// libibverbs.so.1 and libefa.so.1 from the C under testdata, which the production
// loader then finds through LD_LIBRARY_PATH. It needs a C compiler and rdma-core's
// headers, and no privileges.
//
//	func TestMain(m *testing.M) {
//		efatest.Init()
//		os.Exit(m.Run())
//	}
//
//	network := efatest.New(t, efatest.Options{Profile: efatest.Gen2, Seed: 1})
//	node := network.AddInstance(4)
//	node.Enter() // or start a process with node.Env()
//	node.Devices[0].Cut()
//
// A process of its own plays every device, and moves data as DMA would. So a stopped
// program's device still acknowledges, fills its receives and serves RDMA, and a
// killed program's queue pairs vanish and their numbers are reused.
//
// Calls fail as rdma-core and the kernel driver make them fail. Misuse that hardware
// would punish only sometimes aborts the program and fails the test: a privileged
// or invented qkey, a request with no address, an overrun completion queue, a region
// or address handle freed while in use, a device address that would break huge pages,
// unacknowledged events, or objects left at close.
//
// It has the calls that package rdma makes of an EFA device, and no others. So there are
// no UD queue pairs, ibv_post_send, extended polling, inline or immediate data, lists of
// ranges or GPU memory. Nor is there a limit on locked memory, for which see [Device.Refuse].
package efatest

// T is the part of [testing.TB] that the stand-in needs.
type T interface {
	Helper()
	Cleanup(func())
	Setenv(key, value string)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("efatest: %v", err)
	}
}
