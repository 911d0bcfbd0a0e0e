package workers

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// synctest fails the test if a worker is left.
func TestCloseWaitsForBusyWorkersAndEndsSpareOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool Pool
		var finished atomic.Bool
		pool.Go(func() {
			time.Sleep(spareLifetime / 2)
			finished.Store(true)
		})
		pool.Go(func() {})
		synctest.Wait()
		began := time.Now()
		pool.Close()
		if took := time.Since(began); !finished.Load() || took != spareLifetime/2 {
			t.Errorf("Close returned after %v; the call had finished: %v", took, finished.Load())
		}
	})
}
