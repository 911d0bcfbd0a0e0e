package main

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

const idleCopies = 30

// measureCopies gives the mean memory of many copies, each of which has listed a remote's tools.
func (b *bench) measureCopies() {
	for _, row := range b.rowsOf(copiesPart) {
		announce(copiesPart, "of", row)
		var total float64
		err := b.inHome(row, func(h *home) (err error) {
			if err := h.startCopies(); err != nil {
				return err
			}
			total, err = h.settledMemory()
			return err
		})
		b.results.record(row, copyMemory, total/idleCopies, err)
	}
}

func (h *home) startCopies() error {
	if err := h.startRemote(http2Remote); err != nil {
		return err
	}
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(runtime.NumCPU())
	for range idleCopies {
		group.Go(func() error {
			if failed.Err() != nil {
				return nil
			}
			_, err := h.launch((*caller).listAllTools)
			return err
		})
	}
	return group.Wait()
}
