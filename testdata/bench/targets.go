package main

import (
	"math"
	"strings"

	"mcp-bridge/testdata/bench/wire"
)

// A target is a bound on a value worked out for one of our rows.
type target struct {
	title   string
	atLeast bool
	bound   float64
	value   func(r *row) float64
}

func (t target) met(value float64) bool {
	if t.atLeast {
		return value >= t.bound
	}
	return value <= t.bound
}

// best returns the best figure among the rows of r's direction that keep accepts.
func (s *results) best(r *row, title string, keep func(*row) bool) float64 {
	best := math.NaN()
	for _, other := range s.where(r.direction, keep) {
		value := s.get(other, title)
		if math.IsNaN(best) || title == callsPerSecond && value > best || title != callsPerSecond && value < best {
			best = value
		}
	}
	return best
}

func named(name string) func(*row) bool { return func(r *row) bool { return r.name == name } }

// pairTargets hold for each pair of eras.
func (s *results) pairTargets(direction string) []target {
	ratio := func(title string, keep func(*row) bool) func(*row) float64 {
		return func(r *row) float64 { return s.get(r, title) / s.best(r, title, keep) }
	}
	lead := func(title string) func(*row) float64 {
		return func(r *row) float64 { return s.best(r, title, (*row).rival) / s.get(r, title) }
	}
	plain := func(title string) func(*row) float64 { return func(r *row) float64 { return s.get(r, title) } }
	bound := func(serve, connect float64) float64 {
		return map[string]float64{"serve": serve, "connect": connect}[direction]
	}
	targets := []target{
		{"calls/s, times the best npm bridge's", true, 4, ratio(callsPerSecond, func(r *row) bool { return r.kind == fromNPM })},
		{"calls/s, times the best other bridge's", true, bound(2, 4), ratio(callsPerSecond, (*row).rival)},
		{"calls/s, share of the same client's untranslated", true, 0.8, s.translatedShare},
		{"CPU per call, times less", true, bound(2.5, 3), lead(cpuPerCall)},
		{"one caller, times faster", true, 1, lead(oneCaller)},
		{"1 MiB, times faster", true, bound(5, 2), lead(oneMiB)},
		{"8 MiB, times faster", true, bound(10, 2), lead(eightMiB)},
		{"start, times bare net/http's", false, bound(2.5, 1.5), ratio(startTime, named("bare"))},
		{"MB under load", false, 20, plain(loadMemory)},
		{"peak above that, in 8 MiB messages", false, 3, func(r *row) float64 {
			return (s.get(r, peakMemory) - s.get(r, loadMemory)) * 1e6 / (8 * wire.MiB)
		}},
		{"MB afterwards", false, 20, plain(restMemory)},
		{"idle CPU %", false, 0.01, plain(idleCPU)},
	}
	if direction == "serve" {
		return append([]target{{"calls/s, share of bare net/http's", true, 0.75, ratio(callsPerSecond, named("bare"))}}, targets...)
	}
	return targets
}

func (s *results) translatedShare(r *row) float64 {
	if r.modernClient == r.modernServer {
		return math.NaN()
	}
	era, _, _ := strings.Cut(r.name, "-")
	return s.get(r, callsPerSecond) / s.best(r, callsPerSecond, named(era+"-"+era))
}

// variantTargets each hold for one variant, against the same pair of eras without it.
func (s *results) variantTargets() []target {
	of := func(name, title string, compare func(value, base float64) float64) func(*row) float64 {
		return func(r *row) float64 {
			if r.name != name {
				return math.NaN()
			}
			return compare(s.get(r, title), s.best(r, title, named(baseName)))
		}
	}
	times := func(value, base float64) float64 { return value / base }
	return []target{
		{"µs added to a small call", false, 200, of(guardsName, oneCaller, func(value, base float64) float64 { return value - base })},
		{"CPU per call, times that with no token", false, 1.1, of(signedInName, cpuPerCall, times)},
		{"one caller's time, times that with no token", false, 1.1, of(signedInName, oneCaller, times)},
	}
}
