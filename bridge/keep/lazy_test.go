package keep

import (
	"sync"
	"testing"
	"time"

	"mcp-bridge/framing"
)

// memoryRecords are Records that last as long as a test.
type memoryRecords struct{ byClient sync.Map }

func (m *memoryRecords) Save(client string, record Record) { m.byClient.Store(client, record) }
func (m *memoryRecords) Drop()                             { m.byClient.Clear() }

func (m *memoryRecords) Load(client string) (Record, bool) {
	value, _ := m.byClient.Load(client)
	record, ok := value.(Record)
	return record, ok
}

func lazily(options Options) Options {
	options.Records = new(memoryRecords)
	return options
}

func TestLazyProcessStaysOnlyIfItIsUsed(t *testing.T) {
	withRig(t, lazily(Options{OneClient: true}), func(r *rig) {
		g := r.greet()
		time.Sleep(unusedFor)
		r.equal("after only an opening, it lives", g.first.isAlive(), false)
		g.must(framing.ReadResource, reading)
		time.Sleep(time.Hour)
		r.equal("after a read, it lives", r.latest().isAlive(), true)
	})
}

func TestLazyProcessThatTakesOverASubscriptionStays(t *testing.T) {
	for name, options := range map[string]Options{"serve": serving, "connect": {OneClient: true}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, lazily(options), func(r *rig) {
				g := r.greet()
				if !options.OneClient {
					g.Listen()
				}
				g.must(framing.Subscribe, reading)
				g.first.Close()
				time.Sleep(time.Hour)
				r.equal("a process runs", r.latest().isAlive(), true)
			})
		})
	}
}
