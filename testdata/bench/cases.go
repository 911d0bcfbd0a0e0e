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

// The titles of the rate tables' columns.
const (
	callsPerSecond = "calls/s"
	oneCaller      = "one caller µs"
	eightMiB       = "8 MiB ms"
	startTime      = "start ms"
	peakMemory     = "peak MB"
	restMemory     = "afterwards MB"
	copyMemory     = "idle copy MB"
	largeRequest   = "8 MiB request ms"
)

const (
	wideToolCount = 1000
	crowdSize     = 1000
)

// A measurement takes one figure from a running bridge, in about the given time.
type measurement func(r *running, duration time.Duration) (float64, error)

type benchCase struct {
	name, title string
	applies     func(*row) bool
	run         measurement
}

func anyRow(*row) bool       { return true }
func isVariant(r *row) bool  { return r.kind == variant }
func notVariant(r *row) bool { return r.kind != variant }
func notOption(r *row) bool  { return r.kind != variant || r.everySize }
func isPair(r *row) bool     { return r.kind == ours }

var mainCases = []benchCase{
	{"load", callsPerSecond, anyRow, load(32)},
	{"latency", oneCaller, anyRow, repeatCall("small", time.Microsecond)},
	{"8MiB", eightMiB, notOption, repeatCall("8MiB", time.Millisecond)},
	{"peak", peakMemory, func(r *row) bool { return notOption(r) && !r.noBridge() }, peak},
	{"start", startTime, notOption, restart},
}

var wideCases = append(slices.Clip(mainCases),
	wideCall("1MiB", "1 MiB ms", notVariant),
	wideCall("id-last", "1 MiB result, id last ms", notVariant),
	wideCall("image", "1 MiB base64 image ms", notVariant),
	wideCall("cjk", "1 MiB CJK text ms", notVariant),
	wideCall("objects", "12,000 small objects ms", notVariant),
	wideCall("take-1MiB", "1 MiB request ms", notVariant),
	wideCall("take-8MiB", largeRequest, notOption),
	wideCall("take-pretty", "pretty-printed request ms", func(r *row) bool { return notVariant(r) && r.direction == serving }),
	wideCall("give-pretty", "pretty-printed result ms", func(r *row) bool { return isPair(r) && r.direction == connecting }),
	wideCall("sse", "SSE reply ms", func(r *row) bool { return notVariant(r) && r.direction == connecting }),
	wideCall("progress", "100 progress notifications ms", notVariant),
	wideCall("ask", "a call with a question ms", isPair),
	benchCase{"list", "a list of 1,000 tools ms", notVariant, listTools},
	benchCase{"behind", "a small call behind 8 MiB ms", notVariant, smallBehindLarge},
	benchCase{"session", "a new legacy session ms", func(r *row) bool { return isPair(r) && r.direction == serving && !r.modernClient }, newSession},
	benchCase{"check", "check, on 1,000 tools ms", runsCommands, checkServer},
	benchCase{"call", "call, on 1,000 tools ms", runsCommands, callCommand("small")},
	benchCase{"call-8MiB", "call, for 8 MiB ms", runsCommands, callCommand("8MiB")},
	benchCase{"crowd", "1,000 callers: calls/s", notVariant, load(crowdSize)},
)

// runsCommands picks one row for each era of server, and for each way to reach it.
func runsCommands(r *row) bool {
	return isPair(r) && r.direction != serving && r.modernClient == r.modernServer
}

func wideCall(tool, title string, applies func(*row) bool) benchCase {
	return benchCase{tool, title, applies, repeatCall(tool, time.Millisecond)}
}

// load keeps many callers busy with small calls. A bridge from npm warms up for longer, since
// Node and Bun compile as they run.
func load(callers int) measurement {
	return func(r *running, duration time.Duration) (float64, error) {
		crowd := make([]*caller, callers)
		for i := range crowd {
			crowd[i] = r.newCaller()
		}
		warmUp := duration / 4
		if r.kind == fromNPM {
			warmUp = 3 * duration
		}
		if _, err := keepCalling(crowd, warmUp); err != nil {
			return 0, err
		}
		began := time.Now()
		calls, err := keepCalling(crowd, duration)
		return calls / time.Since(began).Seconds(), err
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

// repeat gives the median time of once, which is run again for a share of the duration.
func repeat(unit, duration time.Duration, once func() (time.Duration, error)) (float64, error) {
	var times []float64
	for deadline := time.Now().Add(duration * 2 / 5); len(times) == 0 || time.Now().Before(deadline); {
		took, err := once()
		if err != nil {
			return 0, err
		}
		times = append(times, in(unit, took))
	}
	return median(times), nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func repeatCall(tool string, unit time.Duration) measurement {
	return func(r *running, duration time.Duration) (float64, error) {
		c := r.newCaller()
		return repeat(unit, duration, func() (time.Duration, error) { return c.call(tool) })
	}
}

func peak(r *running, _ time.Duration) (float64, error) {
	if _, err := r.newCaller().call("8MiB"); err != nil {
		return 0, err
	}
	return r.memory("VmHWM")
}

func restart(r *running, duration time.Duration) (float64, error) {
	return repeat(time.Millisecond, duration, func() (time.Duration, error) {
		again, err := r.bench.start(r.row)
		if err != nil {
			return 0, err
		}
		again.close()
		return again.startTime, nil
	})
}

func listTools(r *running, duration time.Duration) (float64, error) {
	c := r.newCaller()
	return repeat(time.Millisecond, duration, func() (time.Duration, error) { return c.listTools(wideToolCount) })
}

func smallBehindLarge(r *running, duration time.Duration) (float64, error) {
	first, second := r.newCaller(), r.newCaller()
	return repeat(time.Millisecond, duration, func() (time.Duration, error) {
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

func newSession(r *running, duration time.Duration) (float64, error) {
	return repeat(time.Millisecond, duration, func() (time.Duration, error) {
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

func checkServer(r *running, duration time.Duration) (float64, error) {
	return repeat(time.Millisecond, duration, func() (time.Duration, error) {
		_, took, err := r.runCommand("check")
		return took, err
	})
}

func callCommand(tool string) measurement {
	return func(r *running, duration time.Duration) (float64, error) {
		return repeat(time.Millisecond, duration, func() (time.Duration, error) {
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
	out, err = r.command(slices.Concat([]string{r.bench.binary}, words, r.direction.server()), r.echoCommand()).CombinedOutput()
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w: %.300s", words[0], err, out)
	}
	return out, time.Since(began), nil
}
