package keep

import "time"

// A Record holds a server's answers to the last opening of one kind of client: its handshake and its lists.
type Record struct {
	Saved time.Time

	// IgnoresRoots says that the server is known not to ask for roots when it starts.
	IgnoresRoots bool

	// Answers holds whole JSON-RPC responses by method: one for each page of a list, and otherwise one.
	Answers map[string][]string
}

// Records keep the Records of one server between runs. They are a cache: what cannot be read is
// missing, and what cannot be written is not kept. They may be used concurrently.
type Records interface {
	// Load returns the record for a kind of client, which is an opaque text.
	Load(client string) (Record, bool)

	// Save replaces that record. It does not keep record's map.
	Save(client string, record Record)

	// Drop deletes the records for all kinds of client.
	Drop()
}
