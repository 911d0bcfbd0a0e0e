package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes a bridge's daemon our child, so that it can be measured and ended.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// readProcessTree returns the children of each process that has not ended.
func readProcessTree() map[int][]int {
	children := map[int][]int{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // The pattern is valid.
	for _, file := range files {
		stat, _ := os.ReadFile(file) // It is empty if the process has gone.
		var pid, parent int
		var state string
		_, pidErr := fmt.Sscan(string(stat), &pid)
		_, restErr := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
		if pidErr == nil && restErr == nil && state != "Z" {
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}

func executable(pid int) string {
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)) // It is empty if the process has gone.
	return program
}

// memory sums a line of /proc/PID/status over the bridge's own processes, without the echo server.
// VmRSS is what is resident now, and VmHWM is the most that ever was.
func (h *home) memory(key string) (float64, error) {
	own := slices.DeleteFunc(h.processes(), func(pid int) bool { return executable(pid) == h.vars["SERVER"] })
	if len(own) == 0 {
		return 0, errors.New("the bridge has ended")
	}
	return sum(own, func(pid int) (float64, error) { return megabytes(pid, "status", key) })
}

// settledMemory leaves the home alone for a while, and returns the PSS of all its processes.
func (h *home) settledMemory() (float64, error) {
	time.Sleep(h.bench.settle)
	return sum(h.processes(), pss)
}

// pss counts a page that n processes share as 1/n in each.
func pss(pid int) (float64, error) { return megabytes(pid, "smaps_rollup", "Pss") }

func megabytes(pid int, file, key string) (float64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := bytes.Cut(text, []byte("\n"+key+":"))
	var kibibytes float64
	_, scanErr := fmt.Sscan(string(rest), &kibibytes)
	return kibibytes * 1024 / 1e6, cmp.Or(err, scanErr)
}

func sum(processes []int, read func(pid int) (float64, error)) (total float64, err error) {
	for _, pid := range processes {
		value, err := read(pid)
		if err != nil {
			return 0, err
		}
		total += value
	}
	return total, nil
}
