package doctor

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

const confineVerb = "confine"

var filters = map[string]struct{ call, action uint32 }{
	"refuse":   {unix.SYS_PROCESS_VM_READV, unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	"kill":     {unix.SYS_PROCESS_VM_READV, unix.SECCOMP_RET_KILL_PROCESS},
	"trap":     {unix.SYS_PROCESS_VM_READV, unix.SECCOMP_RET_TRAP},
	"no memfd": {unix.SYS_MEMFD_CREATE, unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
}

// confine execs the command, under one of the filters.
func confine(name string, command []string) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: filters[name].call, Jf: 1},
		{Code: unix.BPF_RET, K: filters[name].action},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return unix.Exec(command[0], command, os.Environ())
}

func TestSeccompFilters(t *testing.T) {
	for name, want := range map[string]struct{ check, finding string }{
		"refuse":   {"direct-copy", `^warning: .*\(process_vm_readv: operation not permitted\).* => .*in the seccomp filter`},
		"kill":     {"direct-copy", `^error: a seccomp filter kills .* => .*FI_SHM_DISABLE_CMA=1`},
		"trap":     {"direct-copy", `^error: a seccomp filter kills`},
		"no memfd": {"providers", `^warning: shm: .*memfd_create`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assert.Regexp(t, want.finding, under(t, os.Args[0], confineVerb, name).of(want.check))
		})
	}
}

func TestDirectCopiesWhereNothingForbidsThem(t *testing.T) {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if found := under(t).of("direct-copy"); len(scope) == 0 || scope[0] == '0' {
		assert.Regexp(t, onlyOK+"|seccomp", found)
	} else {
		assert.Regexp(t, onlyOK+"|yama", found)
	}
}

func TestTheMendForAFilterThatKillsWorks(t *testing.T) {
	assert.Regexp(t, "^note: ", under(t, "env", "FI_SHM_DISABLE_CMA=1", os.Args[0], confineVerb, "kill").of("direct-copy"))
}

func TestOnlyTheHardLimitOnDescriptorsCounts(t *testing.T) {
	low := after(t, "ulimit -n 200")
	assert.Regexp(t, "^warning: a process may open only 200 files.* => raise the hard limit", low.of("descriptors"))
	assert.Equal(t, 3, low.status)
	assert.NotContains(t, after(t, "ulimit -Sn 200").of("descriptors"), " 200 ")
}
