package oauth

import "cmp"

const storeVersion = 2

// A serverFile is all that is kept for one server and profile. With the types that it
// holds, it defines the stored format, which every later release has to open.
type serverFile struct {
	Version int               `json:"version"`
	Server  string            `json:"server"` // without its query, which may hold a key
	Profile string            `json:"profile,omitempty"`
	SignIns map[string]record `json:"sign_ins,omitempty"` // by Config.entryKey

	// Version 1 kept a single sign-in, without the flags that it was made with. So that sign-in stays
	// here and serves every entry that it fits, until one of them logs in or out. It is never copied,
	// since a refresh token may be good only once.
	Version1Grant  *grant  `json:"grant,omitempty"`
	Version1Client *client `json:"client,omitempty"`
}

// A record is what is kept for one entry: one set of flags for the server.
type record struct {
	Grant *grant `json:"grant,omitempty"`
	// Client is the client for the next login to use. That login removes it, and puts it back when the
	// issuer answers, so a client that the issuer has forgotten is not tried twice.
	Client   *client   `json:"client,omitempty"`
	Attempts []attempt `json:"attempts,omitempty"`
	Failure  *failure  `json:"failure,omitempty"`
}

func (rec *record) grantOrEmpty() *grant { return cmp.Or(rec.Grant, &grant{}) }

func (rec *record) isEmpty() bool {
	return rec.Grant == nil && rec.Client == nil && len(rec.Attempts) == 0 && rec.Failure == nil
}

func (f *serverFile) isEmpty() bool { return len(f.SignIns) == 0 && f.Version1Grant == nil }

// usesVersion1 reports whether cfg's entry has no grant but that of version 1.
func (f *serverFile) usesVersion1(cfg *Config) bool {
	return f.SignIns[cfg.entryKey()].Grant == nil && f.Version1Grant != nil && cfg.fitsVersion1(f.Version1Grant)
}

// keysInUse returns the key of each entry that has a token.
func (f *serverFile) keysInUse(cfg *Config) (keys []string) {
	for key, rec := range f.SignIns {
		if rec.grantOrEmpty().AccessToken != "" {
			keys = append(keys, key)
		}
	}
	if g := f.Version1Grant; g != nil && g.AccessToken != "" {
		keys = append(keys, cfg.version1Key(g))
	}
	return keys
}

// get returns the record of cfg's entry.
func (f *serverFile) get(cfg *Config) record {
	rec, exists := f.SignIns[cfg.entryKey()]
	if f.usesVersion1(cfg) {
		rec.Grant = f.Version1Grant
		if !exists {
			rec.Client = f.Version1Client
		}
	}
	return rec
}

// put stores a record that get returned, after the caller has changed it.
func (f *serverFile) put(cfg *Config, rec record) {
	key, empty := cfg.entryKey(), rec.isEmpty()
	switch {
	case !f.usesVersion1(cfg):
	case rec.Grant == f.Version1Grant: // a refresh changes it in place
		rec.Grant = nil
	default:
		f.Version1Grant, f.Version1Client = nil, nil
	}
	f.SignIns[key] = rec
	if empty {
		delete(f.SignIns, key)
	}
}
