package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"mcp-bridge/testdata/bench/wire"
)

// The titles of the main tables' columns.
const (
	callsPerSecond = "calls/s"
	cpuPerCall     = "CPU µs/call"
	oneCaller      = "one caller µs"
	oneMiB         = "1 MiB ms"
	eightMiB       = "8 MiB ms"
	startTime      = "start ms"
	loadMemory     = "load MB"
	peakMemory     = "peak MB"
	restMemory     = "afterwards MB"
	idleCPU        = "idle CPU %"
	copyMemory     = "idle copy MB"
	usedCopyMemory = "used copy MB"
	windowsMemory  = "ten windows MB"
	largeRequest   = "8 MiB request ms"
)

const (
	wideToolCount = 1000
	crowdSize     = 1000
)

// A figure is one measured value.
type figure struct {
	title string
	value float64
}

// A benchCase measures a running bridge for about the given time.
type benchCase struct {
	name    string
	applies func(*row) bool
	run     func(r *running, duration time.Duration) ([]figure, error)
}

func anyRow(*row) bool        { return true }
func notVariant(r *row) bool  { return r.kind != variant }
func notOption(r *row) bool   { return r.kind != variant || r.everySize }
func onlyOurs(r *row) bool    { return r.kind == ours }
func oursServing(r *row) bool { return r.kind == ours && r.direction == serving }

var mainCases = []benchCase{
	{"load", anyRow, load(32, "")},
	{"latency", anyRow, repeatCall("small", oneCaller, time.Microsecond)},
	{"1MiB", notOption, repeatCall("1MiB", oneMiB, time.Millisecond)},
	{"8MiB", notOption, largestResult},
	{"start", notOption, restart},
}

var wideCases = append(slices.Clip(mainCases),
	wideCall("id-last", "1 MiB result, id last ms", notVariant),
	wideCall("image", "1 MiB base64 image ms", notVariant),
	wideCall("cjk", "1 MiB CJK text ms", notVariant),
	wideCall("objects", "12,000 small objects ms", notVariant),
	wideCall("take-1MiB", "1 MiB request ms", notVariant),
	wideCall("take-8MiB", largeRequest, notOption),
	wideCall("take-pretty", "pretty-printed request ms", func(r *row) bool { return notVariant(r) && r.direction == serving }),
	wideCall("give-pretty", "pretty-printed result ms", func(r *row) bool { return onlyOurs(r) && r.direction == connecting }),
	wideCall("sse", "SSE reply ms", func(r *row) bool { return notVariant(r) && r.direction == connecting }),
	wideCall("progress", "100 progress notifications ms", notVariant),
	wideCall("ask", "a call with a question ms", onlyOurs),
	benchCase{"list", notVariant, listTools},
	benchCase{"behind", notVariant, smallBehindLarge},
	benchCase{"session", func(r *row) bool { return oursServing(r) && !r.modernClient }, newSession},
	benchCase{"check", runsCommands, checkServer},
	benchCase{"call", runsCommands, callCommand("small", "call, on 1,000 tools ms")},
	benchCase{"call-8MiB", runsCommands, callCommand("8MiB", "call, for 8 MiB ms")},
	benchCase{"crowd", notVariant, load(crowdSize, "1,000 callers: ")},
)

// runsCommands picks one row for each era of server, and for each way to reach it.
func runsCommands(r *row) bool {
	return onlyOurs(r) && r.direction != serving && r.modernClient == r.modernServer
}

func wideCall(tool, title string, applies func(*row) bool) benchCase {
	return benchCase{tool, applies, repeatCall(tool, title, time.Millisecond)}
}

// load keeps many callers busy with small calls. Another bridge warms up for longer, since Node
// compiles as it runs.
func load(callers int, prefix string) func(*running, time.Duration) ([]figure, error) {
	return func(r *running, duration time.Duration) ([]figure, error) {
		crowd := make([]*caller, callers)
		for i := range crowd {
			crowd[i] = r.newCaller()
		}
		warmUp := duration / 4
		if r.rival() {
			warmUp = 2 * duration
		}
		if _, err := keepCalling(crowd, warmUp); err != nil {
			return nil, err
		}
		before, beforeErr := r.cpu()
		began := time.Now()
		calls, err := keepCalling(crowd, duration)
		elapsed := time.Since(began)
		after, afterErr := r.cpu()
		memory, memoryErr := r.memory("VmHWM")
		figures := []figure{{prefix + callsPerSecond, calls / elapsed.Seconds()}, {prefix + cpuPerCall, (after - before) / calls}}
		if prefix == "" { // The mark is the process's highest ever, so it counts only for the first case.
			figures = append(figures, figure{loadMemory, memory})
		}
		return figures, cmp.Or(err, beforeErr, afterErr, memoryErr)
	}
}

func keepCalling(crowd []*caller, duration time.Duration) (float64, error) {
	var calls atomic.Int64
	var group errgroup.Group
	deadline := time.Now().Add(duration)
	for _, c := range crowd {
		group.Go(func() error {
			for {
				if _, err := c.call("small"); err != nil {
					return err
				}
				calls.Add(1)
				if time.Now().After(deadline) {
					return nil
				}
			}
		})
	}
	err := group.Wait()
	return float64(calls.Load()), err
}

func in(unit, d time.Duration) float64 { return float64(d) / float64(unit) }

// repeat gives the median time of once, run at least three times and for a share of the duration.
func repeat(title string, unit, duration time.Duration, once func() (time.Duration, error)) ([]figure, error) {
	var times []float64
	for deadline := time.Now().Add(duration * 2 / 5); len(times) < 3 || time.Now().Before(deadline); {
		took, err := once()
		if err != nil {
			return nil, err
		}
		times = append(times, in(unit, took))
	}
	return []figure{{title, median(times)}}, nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func repeatCall(tool, title string, unit time.Duration) func(*running, time.Duration) ([]figure, error) {
	return func(r *running, duration time.Duration) ([]figure, error) {
		c := r.newCaller()
		return repeat(title, unit, duration, func() (time.Duration, error) { return c.call(tool) })
	}
}

func largestResult(r *running, duration time.Duration) ([]figure, error) {
	figures, err := repeatCall("8MiB", eightMiB, time.Millisecond)(r, duration)
	peak, memoryErr := r.memory("VmHWM")
	return append(figures, figure{peakMemory, peak}), cmp.Or(err, memoryErr)
}

func restart(r *running, duration time.Duration) ([]figure, error) {
	return repeat(startTime, time.Millisecond, duration/2, func() (time.Duration, error) {
		again, err := r.bench.start(r.row)
		if err != nil {
			return 0, err
		}
		again.stop()
		return again.startTime, nil
	})
}

func listTools(r *running, duration time.Duration) ([]figure, error) {
	c := r.newCaller()
	return repeat("a list of 1,000 tools ms", time.Millisecond, duration, func() (time.Duration, error) { return c.listTools(wideToolCount) })
}

func smallBehindLarge(r *running, duration time.Duration) ([]figure, error) {
	first, second := r.newCaller(), r.newCaller()
	return repeat("a small call behind 8 MiB ms", time.Millisecond, duration, func() (time.Duration, error) {
		var group errgroup.Group
		group.Go(func() error {
			_, err := first.call("8MiB")
			return err
		})
		time.Sleep(time.Millisecond) // The large call's head start.
		took, err := second.call("small")
		return took, errors.Join(err, group.Wait())
	})
}

func newSession(r *running, duration time.Duration) ([]figure, error) {
	return repeat("a new legacy session ms", time.Millisecond, duration, func() (time.Duration, error) {
		target := *r.target
		target.session = ""
		link := &httpLink{httpTarget: &target}
		c, began := &caller{row: r.row, link: link}, time.Now()
		if err := c.open(); err != nil {
			return 0, err
		}
		_, err := c.call("small")
		took := time.Since(began)
		response, endErr := link.send(http.MethodDelete, outgoing{})
		if endErr == nil {
			response.Body.Close()
		}
		return took, cmp.Or(err, endErr)
	})
}

func checkServer(r *running, duration time.Duration) ([]figure, error) {
	return repeat("check, on 1,000 tools ms", time.Millisecond, duration, func() (time.Duration, error) {
		_, took, err := r.runCommand("check")
		return took, err
	})
}

func callCommand(tool, title string) func(*running, time.Duration) ([]figure, error) {
	return func(r *running, duration time.Duration) ([]figure, error) {
		return repeat(title, time.Millisecond, duration, func() (time.Duration, error) {
			tag := tool + "#1#"
			out, took, err := r.runCommand("call", "--json", tool, "tag="+tag)
			_, rest, _ := bytes.Cut(out, []byte(tag))
			if err == nil && !wire.Tools[tool].Gives.Starts(rest) {
				err = fmt.Errorf("call: wrong reply of %d bytes: %.300s", len(out), out)
			}
			return took, err
		})
	}
}

// runCommand runs mcp-bridge on the row's server, to its end.
func (r *running) runCommand(words ...string) (out []byte, took time.Duration, err error) {
	began := time.Now()
	out, err = r.command(slices.Concat([]string{r.bench.binary}, words, r.direction.server())...).CombinedOutput()
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w: %.300s", words[0], err, out)
	}
	return out, time.Since(began), nil
}
