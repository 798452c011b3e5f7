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

// leavesNothing fails the trial if a goroutine, descriptor or mapping outlives
// exercise and its cleanups.
func (t *trial) leavesNothing(exercise func(*trial)) {
	// The first run starts what lasts as long as the process, such as the netpoller.
	t.part("", exercise)
	t.exitIfDecided()

	for _, p := range t.places() {
		// A finalizer would hide a forgotten file.
		defer setGCPercent.on(p.itself(), setGCPercent.on(p.itself(), -1))
	}
	before := t.inEach(takeCensus)
	t.part("", exercise)
	t.exitIfDecided()
	for {
		left := t.inEach(takeCensus).since(before)
		if left == "" {
			return
		}
		t.require(t.ctx.Err() == nil, "left behind: %s", left)
		time.Sleep(5 * time.Millisecond) // a goroutine may be on its way out
	}
}

// holdings name what a process holds, with any detail that helps to find it.
type holdings map[string]string

// inEach lists holdings of both processes.
func (t *trial) inEach(list procedure[none, none, holdings]) holdings {
	all := list.on(t.near().itself(), none{})
	if far := t.far(); far.remote {
		for name, detail := range list.on(far.itself(), none{}) {
			all["the far process's "+name] = detail
		}
	}
	return all
}

// since describes what is new, if anything.
func (now holdings) since(before holdings) string {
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
	setGCPercent    = define("gc", func(_ call, _ none, percent int) int { return debug.SetGCPercent(percent) })
	takeCensus      = define("census", func(c call, _, _ none) holdings { return c.census() })
	listInheritable = define("inheritable", func(c call, _, _ none) holdings {
		held := holdings{}
		for fd, target := range c.descriptors() {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				held[fmt.Sprintf("descriptor %d (%s)", fd, target)] = ""
			}
		}
		return held
	})
)

func (t *trial) census() holdings {
	held := holdings{}
	// The first goroutine is this one, which in the far process is new each time.
	for _, stack := range strings.Split(allStacks(), "\n\n")[1:] {
		name, detail, _ := strings.Cut(stack, " [")
		held[name] = "[" + detail
	}
	for fd, target := range t.descriptors() {
		held[fmt.Sprintf("descriptor %d (%s)", fd, target)] = ""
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

// descriptors gives what each open descriptor refers to.
func (t *trial) descriptors() map[int]string {
	entries, err := os.ReadDir("/proc/self/fd")
	t.ok(err, "listing descriptors")
	open := map[int]string{}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		// The one that listed the directory has gone by now.
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			open[fd] = target
		}
	}
	return open
}

func allStacks() string {
	for size := 1 << 16; ; size *= 4 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size {
			return string(buf[:n])
		}
	}
}
