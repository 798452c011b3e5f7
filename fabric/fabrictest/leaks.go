package fabrictest

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// requireNoLeaks fails the test case if a goroutine, descriptor or mapping outlives
// exercise and its cleanups.
func (t *testCase) requireNoLeaks(exercise func(*testCase)) {
	// The first run starts what lasts as long as the process, such as the netpoller.
	t.subtest("", exercise)

	for _, p := range t.processes() {
		// A finalizer would hide a forgotten file.
		defer setGCPercent(p, setGCPercent(p, -1))
	}
	before := t.inEach(listResources)
	t.subtest("", exercise)
	for {
		left := t.inEach(listResources).since(before)
		if left == "" {
			return
		}
		t.require(t.ctx.Err() == nil, "left behind: %s", left)
		time.Sleep(5 * time.Millisecond) // a goroutine may be on its way out
	}
}

// resources maps the name of each thing that a process holds to any detail that helps to find it.
type resources map[string]string

// inEach lists the resources of both processes.
func (t *testCase) inEach(list func(process) resources) resources {
	all := list(t.near())
	if far := t.far(); far.remote() {
		for name, detail := range list(far) {
			all["the far process's "+name] = detail
		}
	}
	return all
}

// since describes what is new, if anything.
func (now resources) since(before resources) string {
	var added []string
	for name, detail := range now {
		if _, old := before[name]; !old {
			added = append(added, strings.TrimSpace(name+" "+detail))
		}
	}
	slices.Sort(added)
	return strings.Join(added, "\n")
}

var (
	setGCPercent    = remote(func(_ process, percent int) int { return debug.SetGCPercent(percent) })
	listResources   = remote(func(p process) resources { return p.t.resources() })
	listInheritable = remote(func(p process) resources { return p.t.descriptors(unix.FD_CLOEXEC) })
)

func (t *testCase) resources() resources {
	held := t.descriptors(0)
	// The far process has two new goroutines for each call: this one, which is listed
	// first, and the one that waits for it.
	for _, stack := range strings.Split(allStacks(), "\n\n")[1:] {
		name, detail, _ := strings.Cut(stack, " [")
		if !strings.Contains(detail, "fabrictest.service.Call(") {
			held[name] = "[" + detail
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	t.ok(err, "listing mappings")
	for line := range strings.Lines(string(maps)) {
		// Private anonymous memory cannot be told from the runtime's own.
		if fields := strings.Fields(line); len(fields) > 5 && strings.HasSuffix(fields[1], "s") {
			held["mapping "+strings.Join(fields, " ")] = ""
		}
	}
	return held
}

// descriptors lists those that are open, and have none of these flags.
func (t *testCase) descriptors(without int) resources {
	entries, err := os.ReadDir("/proc/self/fd")
	t.ok(err, "listing descriptors")
	held := resources{}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		file, readErr := os.Readlink("/proc/self/fd/" + entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		// The one that listed the directory has gone by now.
		if readErr == nil && err == nil && flags&without == 0 {
			held[fmt.Sprintf("descriptor %d (%s)", fd, file)] = ""
		}
	}
	return held
}

func allStacks() string {
	for size := 1 << 16; ; size *= 4 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size {
			return string(buf[:n])
		}
	}
}
