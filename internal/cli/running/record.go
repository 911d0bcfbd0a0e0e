package running

import (
	"encoding/json"
	"os"
)

const version = 1

// A Record describes a running process. Publish fills in the first three fields.
type Record struct {
	Version int    `json:"version"`
	Machine string `json:"machine"`
	PID     int    `json:"pid"`

	Command []string `json:"command,omitempty"` // the server's, with what may be a secret masked
	Dir     string   `json:"dir"`               // where that runs

	// The rest is for serve.
	Config     string   `json:"config,omitempty"`      // in place of Command
	Places     []string `json:"places,omitempty"`      // what a client gives as each server's address
	Network    string   `json:"network,omitempty"`     // "tcp" or "unix"
	Address    string   `json:"address,omitempty"`     // HOST:PORT, or a socket's absolute path
	SocketTime int64    `json:"socket_time,omitempty"` // tells a socket from a later one at its path
	Token      string   `json:"token,omitempty"`       // a token that only this process accepts

	Stem string `json:"-"` // set by List
}

// List returns the records in folder whose processes run on this machine.
func List(folder string) (records []Record) {
	for _, stem := range stems(folder, recordSuffix) {
		record := Record{Stem: stem}
		text, err := os.ReadFile(stem + recordSuffix)
		if err == nil {
			err = json.Unmarshal(text, &record)
		}
		if err == nil && record.Version == version && record.Machine == Machine() && IsClaimed(stem) {
			records = append(records, record)
		}
	}
	return records
}
