// Package bounded has a map with limits on age and size. What the bridge remembers for clients and
// servers goes into one, so that they cannot fill the memory.
package bounded

import (
	"container/list"
	"crypto/sha256"
	"encoding/binary"
	"sync"
	"time"
)

// A Key is a digest, so it is small whatever a caller sends.
type Key [sha256.Size]byte

// KeyOf returns the Key of these parts, in this order.
func KeyOf(parts ...string) Key {
	text := make([]byte, 0, 512) // the usual parts fit on the stack
	for _, part := range parts {
		text = binary.AppendUvarint(text, uint64(len(part)))
		text = append(text, part...)
	}
	return sha256.Sum256(text)
}

// EntrySize is roughly what a Map spends on an entry besides its value.
const EntrySize = 256

// A Map is bounded in time and size: the oldest entries go first. It is
// safe for concurrent use. An expired entry is freed at the next use of the Map.
type Map[K comparable, V any] struct {
	lifetime time.Duration // of each entry

	mu      sync.Mutex
	room    int // bytes left; below zero, the oldest entries go
	entries map[K]*list.Element
	order   list.List // of *entry[K, V], oldest first
}

type entry[K, V any] struct {
	key     K
	value   V
	size    int
	expires time.Time
}

// Forever is the lifetime of entries that go only to make room.
const Forever = 100 * 365 * 24 * time.Hour

// New returns a Map of about so many bytes.
func New[K comparable, V any](lifetime time.Duration, bytes int) *Map[K, V] {
	return &Map[K, V]{lifetime: lifetime, room: bytes, entries: map[K]*list.Element{}}
}

// Put replaces any earlier value. size is the bytes that value points to.
func (m *Map[K, V]) Put(k K, value V, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(k)
	m.entries[k] = m.order.PushBack(&entry[K, V]{k, value, size + EntrySize, time.Now().Add(m.lifetime)})
	m.room -= size + EntrySize
	m.evict()
}

// Get returns the value for k. It reports false if there is none, or if it has expired or been evicted.
func (m *Map[K, V]) Get(k K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.find(k)
}

// Take is like Get, but also removes the entry, so that only one caller gets the value.
func (m *Map[K, V]) Take(k K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.remove(k)
	return m.find(k)
}

// DropExpired frees the expired entries of a Map that may never be used again.
func (m *Map[K, V]) DropExpired() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.evict()
}

func (m *Map[K, V]) find(k K) (value V, ok bool) {
	m.evict()
	if element := m.entries[k]; element != nil {
		return element.Value.(*entry[K, V]).value, true
	}
	return value, false
}

func (m *Map[K, V]) remove(k K) {
	if element := m.entries[k]; element != nil {
		m.room += m.order.Remove(element).(*entry[K, V]).size
		delete(m.entries, k)
	}
}

func (m *Map[K, V]) evict() {
	for m.order.Len() > 0 {
		oldest := m.order.Front().Value.(*entry[K, V])
		if m.room >= 0 && time.Until(oldest.expires) > 0 {
			return
		}
		m.remove(oldest.key)
	}
}
