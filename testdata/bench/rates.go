package main

import (
	"errors"
	"slices"
	"time"
)

// measureRates runs every row in each round, so that a slow spell of the machine falls on all alike.
func (b *bench) measureRates(cases []benchCase) {
	cases = slices.DeleteFunc(slices.Clone(cases), func(c benchCase) bool { return !b.caseFilter.MatchString(c.name) })
	rows := where(b.results.rows, ratesPart.has)
	if len(cases) == 0 {
		return
	}
	for round := range b.rounds {
		announce("rates, round", round+1)
		turn := round * len(rows) / b.rounds
		for _, r := range slices.Concat(rows[turn:], rows[:turn]) {
			b.measureRow(r, cases)
		}
	}
}

// measureRow runs the cases on one process, and on a new one after a failure. A case that has
// failed is not tried again, since a bridge that hangs takes long to fail.
func (b *bench) measureRow(row *row, cases []benchCase) {
	var r *running
	var startErr error
	for _, c := range cases {
		if !c.applies(row) || b.results.hasFailed(row, c.title) {
			continue
		}
		if r == nil && startErr == nil {
			r, startErr = b.start(row)
		}
		if startErr != nil {
			b.results.fail(row, c.title, startErr)
			continue
		}
		value, err := r.run(c.run, b.duration)
		b.results.record(row, c.title, value, r.explain(err))
		if err != nil {
			r.close()
			r = nil
		}
	}
	if r != nil {
		r.close()
	}
}

func (r *running) run(measure measurement, duration time.Duration) (value float64, err error) {
	err = r.within(patience+4*duration, func() error {
		value, err = measure(r, duration)
		return err
	})
	return value, err
}

// measureAfterwards works each bridge, and then leaves them all alone together. It is measured
// once, since it is mostly waiting.
func (b *bench) measureAfterwards() {
	var resting []*running
	for _, row := range b.rowsOf(afterwardsPart) {
		if b.results.hasFailed(row, eightMiB) {
			continue
		}
		r, err := b.start(row)
		if err == nil {
			defer r.close()
			_, loadErr := r.run(load(32), b.duration/10)
			_, largeErr := r.run(peak, 0)
			err = r.explain(errors.Join(loadErr, largeErr))
		}
		if err != nil {
			b.results.fail(row, restMemory, err)
			continue
		}
		resting = append(resting, r)
	}
	if len(resting) == 0 {
		return
	}
	announce(afterwardsPart)
	time.Sleep(3 * b.settle)
	for _, r := range resting {
		memory, err := r.memory("VmRSS")
		b.results.record(r.row, restMemory, memory, err)
	}
}
